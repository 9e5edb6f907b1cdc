package task

// Recurs reports whether a task, which may be nil, is a recurring one or is on the last run of one.
func Recurs(t *Record) bool { return t != nil && !t.Since.IsZero() }

// HasFailure reports whether a task, which may be nil, has failed or has open windows.
func HasFailure(t *Record) bool { return t != nil && (t.State == Failed || t.Open > 0) }

// KeepsWork reports whether an edit of a task neither removes it, ends its schedule nor closes a window.
func KeepsWork(was, next *Record) bool {
	return was != nil && next != nil && next.Open >= was.Open && (next.Schedule != "" || was.Schedule == "")
}
