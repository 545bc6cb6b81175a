//! Copies of a cluster that must be left alone.
