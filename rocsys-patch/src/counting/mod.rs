//! Turns a timed function of a running program into one that is only counted.
