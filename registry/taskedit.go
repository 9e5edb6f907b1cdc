package registry

// Edit returns the write as an edit, which can be joined to others.
func (w *TaskWrite) Edit() Edit { return Edit{w.change()} }
