package main

import "runtime"

// moveStacks grows this goroutine's stack. Now and then it also runs the collector, which shrinks, and so moves,
// the stacks of goroutines that are waiting inside a TLS read.
func moveStacks(id int64) {
	descend(int(id % 500))
	if id%50 == 0 {
		runtime.GC()
	}
}

//go:noinline
func descend(depth int) byte {
	var frame [512]byte
	frame[depth%len(frame)] = byte(depth)
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + frame[depth/2%len(frame)]
}
