//! How closely a running sandbox is checked.

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// It goes by the kernel's notices of change, where it has them.
    Quick,
    /// It also finds what another machine has changed on a network disk.
    EachPath,
}
