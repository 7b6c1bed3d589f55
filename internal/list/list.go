// Package list is an intrusive doubly linked list. Unlike container/list it is
// typed, and joining it allocates nothing.
package list

import "iter"

// A Node is a T's place in at most one List. Make it a field of the T.
type Node[T any] struct {
	prev, next *Node[T]
	item       *T
}

// Next returns the item after this one, or nil.
func (n *Node[T]) Next() *T { return n.next.get() }

// Prev returns the item before this one, or nil.
func (n *Node[T]) Prev() *T { return n.prev.get() }

// Linked reports whether the node is in a list.
func (n *Node[T]) Linked() bool { return n.item != nil }

func (n *Node[T]) get() *T {
	if n == nil {
		return nil
	}
	return n.item
}

// A List keeps items in the order in which they joined. The zero value is empty.
type List[T any] struct{ front, back *Node[T] }

// Front returns the oldest item, or nil.
func (l *List[T]) Front() *T { return l.front.get() }

// Back returns the newest item, or nil.
func (l *List[T]) Back() *T { return l.back.get() }

// Empty reports whether the list has no items.
func (l *List[T]) Empty() bool { return l.front == nil }

// Push adds item, whose node is n, at the back.
func (l *List[T]) Push(n *Node[T], item *T) {
	*n = Node[T]{prev: l.back, item: item}
	if l.back == nil {
		l.front = n
	} else {
		l.back.next = n
	}
	l.back = n
}

// Remove takes out n, which must be in l.
func (l *List[T]) Remove(n *Node[T]) {
	if n.prev == nil {
		l.front = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		l.back = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = Node[T]{}
}

// All yields the items from the front. The loop may remove the current one.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := l.front; n != nil; {
			next := n.next
			if !yield(n.item) {
				return
			}
			n = next
		}
	}
}
