//! Each rule's faults, and the correct traffic that looks like them.

mod transports;
