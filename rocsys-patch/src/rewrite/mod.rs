//! Writes a copy of a file that has its stubs and patches in it.
