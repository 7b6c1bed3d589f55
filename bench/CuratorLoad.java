import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.curator.framework.*;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/**
 * The workload of internal/workload, for Curator. Arguments: servers, clients, threads of each,
 * keys (0 gives each thread its own) and the hold in nanoseconds. For each number of milliseconds
 * on standard input it runs one round and prints the result as JSON.
 */
public class CuratorLoad {
  static volatile boolean measuring, stopping;

  public static void main(String[] args) throws Exception {
    List<CuratorFramework> clients = new ArrayList<>();
    for (int i = 0; i < Integer.parseInt(args[1]); i++) {
      CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], 10_000, 10_000, new RetryNTimes(3, 100));
      client.start();
      client.blockUntilConnected();
      clients.add(client);
    }
    int threads = clients.size() * Integer.parseInt(args[2]);
    for (Scanner orders = new Scanner(System.in); orders.hasNextLong(); ) {
      round(clients, threads, Integer.parseInt(args[3]), Long.parseLong(args[4]), orders.nextLong());
    }
    clients.forEach(CuratorFramework::close);
  }

  static void round(List<CuratorFramework> clients, int threads, int keys, long hold, long millis) throws Exception {
    measuring = stopping = false;
    Queue<Long> waits = new ConcurrentLinkedQueue<>();
    AtomicIntegerArray inside = new AtomicIntegerArray(Math.max(keys, threads));
    AtomicLong overlaps = new AtomicLong();
    List<Future<Long>> served = new ArrayList<>();
    ExecutorService pool = Executors.newFixedThreadPool(threads);
    for (int i = 0; i < threads; i++) {
      int key = keys == 0 ? i : i % keys;
      InterProcessMutex mutex = new InterProcessMutex(clients.get(i % clients.size()), "/curator/" + key);
      served.add(pool.submit(() -> {
        long count = 0;
        while (!stopping) {
          long began = System.nanoTime();
          mutex.acquire();
          if (measuring) waits.add(System.nanoTime() - began);
          if (inside.incrementAndGet(key) > 1) overlaps.incrementAndGet();
          for (long end = System.nanoTime() + hold; System.nanoTime() < end; ) LockSupport.parkNanos(end - System.nanoTime());
          inside.decrementAndGet(key);
          mutex.release();
          if (measuring && !stopping) count++;
        }
        return count;
      }));
    }
    Thread.sleep(millis / 5);
    long began = System.nanoTime();
    measuring = true;
    Thread.sleep(millis);
    stopping = true;
    double seconds = (System.nanoTime() - began) / 1e9;
    long ops = 0, squares = 0;
    for (Future<Long> count : served) {
      ops += count.get();
      squares += count.get() * count.get();
    }
    pool.shutdown();
    long[] sorted = waits.isEmpty() ? new long[1] : waits.stream().mapToLong(w -> w).sorted().toArray();
    System.out.printf(Locale.ROOT,
        "{\"operations\":%d,\"per_second\":%f,\"p50_ns\":%d,\"p99_ns\":%d,\"max_ns\":%d,\"fairness\":%f,\"overlaps\":%d}%n",
        ops, ops / seconds, sorted[sorted.length / 2], sorted[sorted.length * 99 / 100], sorted[sorted.length - 1],
        (double) ops * ops / Math.max(1, threads * squares), overlaps.get());
  }
}
