//! The system calls that would lead out of the namespaces, or around a limit.

use std::collections::BTreeMap;

use anyhow::Result;
use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

/// The same on every architecture, but `libc` does not have it for all.
const SYS_FCHMODAT2: c_long = 452;

const FORBIDDEN: &[c_long] = &[
    // Other processes.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // The user's keyrings and the kernel's log, which no namespace hides.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // Large parts of the kernel that no server needs.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
];

/// These seem not to exist, so that libraries fall back on older calls.
const MISSING: &[c_long] = &[
    // A filter cannot read their arguments.
    libc::SYS_clone3,
    libc::SYS_openat2,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // They hold memory that belongs to no process, and so would not be counted.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_shmget,
    libc::SYS_msgget,
    libc::SYS_semget,
];

/// Calls that set a file's mode, each with the place of that argument.
const SET_MODE: &[(c_long, u8)] = &[
    (libc::SYS_fchmod, 1),
    (libc::SYS_fchmodat, 2),
    (SYS_FCHMODAT2, 2),
    (libc::SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, 1),
];

/// The same for those that do so only if their flags, the argument before, make a file.
const OPEN: &[(c_long, u8)] = &[
    (libc::SYS_openat, 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 2),
];

/// A call matches if it has no rule, or meets all conditions of one.
type Rules = BTreeMap<i64, Vec<SeccompRule>>;
type Condition = (u8, SeccompCmpOp, i32);

pub fn apply() -> Result<()> {
    let always = |calls: &[c_long]| calls.iter().map(|&call| (call, Vec::new())).collect();
    let mut forbidden: Rules = always(FORBIDDEN);
    for (call, conditions) in conditional() {
        let condition = |(argument, test, value): Condition| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)
        };
        let conditions: Result<_, _> = conditions.into_iter().map(condition).collect();
        let rule = SeccompRule::new(conditions?)?;
        forbidden.entry(call).or_default().push(rule);
    }
    for (rules, error) in [(forbidden, libc::EPERM), (always(MISSING), libc::ENOSYS)] {
        let refusal = SeccompAction::Errno(error as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?;
        seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?;
    }
    if cfg!(target_arch = "x86_64") {
        seccompiler::apply_filter(&without_x32())?;
    }
    Ok(())
}

fn conditional() -> Vec<(c_long, Vec<Condition>)> {
    const SOCKET_KIND: u64 = 0xf;
    let has = |argument, bits: i32| (argument, MaskedEq(bits as u64), bits);
    let other_than = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| (0, Ne, it));
    let other_netlink = vec![(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)];
    let mut rules = vec![
        (libc::SYS_clone, vec![has(0, libc::CLONE_NEWUSER)]),
        (libc::SYS_unshare, vec![has(0, libc::CLONE_NEWUSER)]),
        // A Unix socket in a grant can be reached even on a read-only mount, and a virtual
        // machine's socket from any namespace.
        (libc::SYS_socket, other_than.into()),
        (libc::SYS_socket, other_netlink),
        (libc::SYS_socketpair, vec![(0, Ne, libc::AF_UNIX)]),
    ];
    // One end of a pair of datagram sockets can still send to any address.
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        rules.push((libc::SYS_socketpair, vec![(1, MaskedEq(SOCKET_KIND), kind)]));
    }
    // Such a file in a grant would give the user's rights to anyone who runs it on the host.
    for bit in [libc::S_ISUID, libc::S_ISGID].map(|bit| bit as i32) {
        for &(call, mode) in SET_MODE {
            rules.push((call, vec![has(mode, bit)]));
        }
        for &(call, mode) in OPEN {
            for makes in [libc::O_CREAT, libc::O_TMPFILE] {
                rules.push((call, vec![has(mode - 1, makes), has(mode, bit)]));
            }
        }
    }
    rules
}

/// The x32 calls pass for x86-64's under other numbers, which `seccompiler` cannot match as a range.
fn without_x32() -> BpfProgram {
    use libc::{BPF_ABS, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
    const X32_CALL: u32 = 0x4000_0000;
    const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0), // the call's number
        step(BPF_JMP | BPF_JGE | BPF_K, X32_CALL, 1),
        step(BPF_RET | BPF_K, REFUSE, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
