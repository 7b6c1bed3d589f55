// Package fallback keeps locks available when a store is not, and moves a
// running fleet from one store to another.
//
//	fallback:// A B [C...]           the whole fleet changes store together
//	fallback:// A                    a circuit breaker that fails fast
//	fallback://?overlap=allow A B    each process falls back alone: NO exclusion
//	both:// OLD NEW                  holds each key in both stores
//
// Two stores do not outlive the loss of the second; three outlive the loss of
// any one. The packages of the stores must be imported too.
//
// # The fleet-wide switch
//
// If processes fell back one by one, two of them could hold a key in different
// stores. So keys are granted in one store at a time, and the fleet agrees on
// it through ordinary locks, called flags here. The code cites these rules by
// number. Their decisions are in rules.go and roster.go, free of I/O, and are
// carried out by fleet.go, enrol.go (1), seat.go (2, 7), copy.go (6) and era.go
// (4, 9, 10).
//
//  1. Flags are kept by the voters: the second of two stores, or all of three or
//     more. Each step below runs on each voter separately. A process whose list
//     of stores differs from the fleet's is refused.
//  2. To enter store j, take the flag use/j shared. Then drain every other store
//     s, by taking use/s exclusively and letting it go. Drains are forgotten
//     with the use/j that they followed.
//  3. A voter backs a lease if, for some j, the process has use/j there and the
//     key in store j, and has either drained or the key in each other store. A
//     lease lasts while a majority backs it, and cannot be extended once it has
//     run out. Two holders would have a voter in common, and there they would
//     either hold the key in the same store or have drained each other.
//  4. Wait for keys and grant them in j only while a majority has use/j with
//     every drain done. An unbroken stretch of that is an era. When it ends, so
//     do the waits in the store.
//  5. A process vetoes a store that fails it, until that has been well for three
//     TTLs. The target is the store with the fewest vetoes, the earliest on a
//     tie. Safety does not depend on processes agreeing about it.
//  6. When the target changes, enter it, and copy each held key into it.
//  7. Give up the old use flag once no lease needs it, without waiting for one's
//     own drain of it. Give up the old keys once the new era covers the lease.
//  8. A lost lease needs its keys and flags until its holder has had time to stop.
//  9. Hand out a token from store i only when a majority's register ceil/i has
//     reached it, and the era still lasts after that.
//  10. Begin an era by reading the other stores' ceilings from a majority, and
//     grant only above them.
package fallback
