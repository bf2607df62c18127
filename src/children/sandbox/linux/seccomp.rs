//! The system calls that would lead past the namespaces.
//!
//! A Unix socket in a folder that is shown can be connected to, even on a read-only mount. No filter can see a path, so the
//! child gets no Unix sockets but connected pairs.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use seccompiler::SeccompCmpOp::{MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The x32 ABI has the same calls, under numbers with this bit.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const TYPE_BITS: u64 = 0xf;

/// It holds for this thread and all that it starts. A call of another architecture ends its process.
pub fn apply() -> io::Result<()> {
    seccompiler::apply_filter(&filter().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn filter() -> Result<BpfProgram, BackendError> {
    let argument = |index, test, value: i32| SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64);
    let family_is_none_of = |families: &[i32]| {
        let conditions = families.iter().map(|family| argument(0, Ne, *family));
        SeccompRule::new(conditions.collect::<Result<_, _>>()?)
    };
    let type_is = |r#type| SeccompRule::new(vec![argument(1, MaskedEq(TYPE_BITS), r#type)?]);
    let always = Vec::new;
    let refused = [
        // The network namespace confines these three. It does not confine others, such as a virtual machine's VSOCK.
        (
            libc::SYS_socket,
            vec![family_is_none_of(&[libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK])?],
        ),
        // One of a pair of datagram sockets can still send to any path.
        (
            libc::SYS_socketpair,
            vec![
                family_is_none_of(&[libc::AF_UNIX])?,
                type_is(libc::SOCK_DGRAM)?,
                type_is(libc::SOCK_RAW)?,
            ],
        ),
        // It can open sockets, unseen by this filter.
        (libc::SYS_io_uring_setup, always()),
        // The user's keyrings belong to no namespace.
        (libc::SYS_keyctl, always()),
        (libc::SYS_add_key, always()),
        (libc::SYS_request_key, always()),
    ];
    let mut rules = BTreeMap::new();
    for (call, when) in refused {
        if cfg!(target_arch = "x86_64") {
            rules.insert(call | X32, when.clone());
        }
        rules.insert(call, when);
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
