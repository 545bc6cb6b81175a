//! The model, diagnosis and planner of downshift, free of I/O.
