//! A real control plane, stand-in controllers and an auditor to test downshift against.
