//! Stops and changes a running process, in such a way that it survives the death of this one.
