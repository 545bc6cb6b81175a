//! An emulator of Azure Resource Manager and Entra, for the lab.
