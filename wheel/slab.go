package wheel

import "sync"

// chunkSize makes a chunk exactly 32 KiB, which Go allocates without waste.
const chunkSize = 1024

// A ref is an entry's position in its slab, at half the size of a pointer.
type ref uint32

// An entry is a pending timer or the head of a slot's circular list.
type entry struct {
	f          func()
	when       instant
	id         timerID // zero unless the entry is a pending timer
	prev, next ref     // next is the entry itself until it is filed, and links the free list once freed
}

// A slab allocates entries in chunks and frees each chunk that empties.
type slab struct {
	chunks  []chunk
	notFull []ref // the number of every chunk that is not full
	held    int   // how many chunks have entries

	onGrow func() // if not nil, called when held has gone up
}

type chunk struct {
	entries *[chunkSize]entry // nil while live is zero
	live    uint16            // entries in use
	touched uint16            // entries[:touched] are in use or on the free list
	free    ref               // head of the free list, if live < touched
}

// emptyChunks avoids new allocations when a peak recurs, yet lets the garbage collector take back
// the memory of a peak that has passed.
var emptyChunks = sync.Pool{New: func() any { return new([chunkSize]entry) }}

func (s *slab) at(r ref) *entry {
	return &s.chunks[r/chunkSize].entries[r%chunkSize]
}

// peek is at for a ref that may be stale. It returns nil if the chunk has gone.
func (s *slab) peek(r ref) *entry {
	if n := int(r / chunkSize); n < len(s.chunks) && s.chunks[n].entries != nil {
		return &s.chunks[n].entries[r%chunkSize]
	}
	return nil
}

// alloc returns an unused entry. A new slab counts up from zero.
func (s *slab) alloc() (ref, *entry) {
	if len(s.notFull) == 0 {
		s.notFull = append(s.notFull, ref(len(s.chunks)))
		s.chunks = append(s.chunks, chunk{})
	}
	top := len(s.notFull) - 1
	n := s.notFull[top]
	c := &s.chunks[n]
	if c.entries == nil {
		s.grow(c)
	}

	r := c.free
	if c.live < c.touched {
		c.free = c.entries[r%chunkSize].next
	} else {
		r = n*chunkSize + ref(c.touched)
		c.touched++
	}
	c.live++
	if c.live == chunkSize {
		s.notFull = s.notFull[:top]
	}
	return r, &c.entries[r%chunkSize]
}

func (s *slab) grow(c *chunk) {
	c.entries = emptyChunks.Get().(*[chunkSize]entry)
	s.held++
	if s.onGrow != nil {
		s.onGrow()
	}
}

func (s *slab) free(r ref) {
	n := r / chunkSize
	c := &s.chunks[n]
	c.entries[r%chunkSize] = entry{next: c.free}
	c.free = r
	if c.live == chunkSize {
		s.notFull = append(s.notFull, n)
	}
	c.live--
	if c.live == 0 {
		emptyChunks.Put(c.entries)
		*c = chunk{}
		s.held--
	}
}
