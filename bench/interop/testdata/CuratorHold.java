import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;

/** Takes and releases the mutex at a path in turn, once for each line of input, and answers each. */
public class CuratorHold {
    public static void main(String[] args) throws Exception {
        try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(3, 100))) {
            client.start();
            InterProcessMutex mutex = new InterProcessMutex(client, args[1]);
            BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
            while (orders.readLine() != null) {
                if (mutex.isAcquiredInThisProcess()) {
                    mutex.release();
                } else {
                    mutex.acquire();
                }
                System.out.println("done");
            }
        }
    }
}
