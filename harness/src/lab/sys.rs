//! The system calls that no safe wrapper offers. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::{
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    process::Command,
};

use nix::{
    errno::Errno,
    sys::{
        prctl,
        resource::{Resource, setrlimit},
        signal::{SigSet, Signal},
    },
};
use socket2::{Domain, Socket, Type};

use super::ProcessSpec;

/// Takes over a descriptor that the parent left open for this process, and keeps it from further children.
pub fn inherit(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `fcntl` fails on a descriptor that is not open, and callers claim each one once, at start.
    unsafe {
        Errno::result(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        Ok(OwnedFd::from_raw_fd(fd))
    }
}

/// Between fork and exec: unblocks the signals that the harness blocks, and applies the spec's limits.
pub fn prepare_child(command: &mut Command, spec: &ProcessSpec) {
    const CAP_SYS_RESOURCE: libc::c_ulong = 24;
    let ProcessSpec { nofile, small_pages, .. } = *spec;
    let step = move || {
        SigSet::empty().thread_set_mask()?;
        // Outside the sandbox nothing else would end it with the run.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if small_pages {
            prctl::set_thp_disable(true)?;
        }
        if let Some(limit) = nofile {
            setrlimit(Resource::RLIMIT_NOFILE, limit, limit)?;
            // As in a container, even root may not raise it again.
            // SAFETY: the call takes only integers.
            Errno::result(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_RESOURCE) })?;
        }
        Ok(())
    };
    // SAFETY: the step only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(step) };
}

/// A socket that reads and writes whole frames on one interface, each behind a `virtio_net_hdr`.
///
/// The header carries the offload state. Without it, TCP's unfinished checksums would count as bad.
pub fn frame_socket(interface: u32, buffer: libc::c_int) -> io::Result<Socket> {
    const PACKET_VNET_HDR: libc::c_int = 15;
    let socket = Socket::new(Domain::PACKET, Type::RAW.nonblocking(), None)?;
    let set = |level: libc::c_int, name: libc::c_int, value: libc::c_int| {
        // SAFETY: the pointer and the length describe `value`.
        Errno::result(unsafe {
            libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), 4)
        })
    };
    set(libc::SOL_PACKET, PACKET_VNET_HDR, 1)?;
    // Only real root may pass the host's `rmem_max`.
    set(libc::SOL_SOCKET, libc::SO_RCVBUFFORCE, buffer)
        .or_else(|_| set(libc::SOL_SOCKET, libc::SO_RCVBUF, buffer))?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: the pointer and the length describe `address`.
    Errno::result(unsafe {
        libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32)
    })?;
    Ok(socket)
}

/// Asks that this thread run promptly when it wakes. Best effort.
///
/// Real-time scheduling needs root. Anyone may ask for a short slice, which Linux 6.12 and later serve first.
pub fn wake_promptly() {
    for (policy, priority, slice_ns) in [(libc::SCHED_FIFO, 1, 0), (libc::SCHED_OTHER, 0, 100_000)] {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_policy: policy as u32,
            sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
            sched_nice: 0,
            sched_priority: priority,
            sched_runtime: slice_ns,
            sched_deadline: 0,
            sched_period: 0,
        };
        // SAFETY: the kernel reads `attributes`, which states its own size.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } == 0 {
            return;
        }
    }
}

/// Makes every `fsync` and `fdatasync` of this thread and its future children wait for `release_sync`.
pub fn hold_syncs() -> io::Result<OwnedFd> {
    intercept(&mut [
        load_word(0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 2, 0, libc::SYS_fsync as u32),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, 0, libc::SYS_fdatasync as u32),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_USER_NOTIF),
    ])
}

/// The same for every `prlimit` on the descriptor limit, which waits for `pretend`.
pub fn hold_descriptor_limits() -> io::Result<OwnedFd> {
    const SECOND_ARGUMENT: usize = std::mem::offset_of!(libc::seccomp_data, args) + size_of::<u64>();
    intercept(&mut [
        load_word(0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 0, 2, libc::SYS_prlimit64 as u32),
        load_word(SECOND_ARGUMENT as u32),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, 0, Resource::RLIMIT_NOFILE as u32),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_USER_NOTIF),
    ])
}

/// Makes every `setgroups` of this thread and its future children return 0 without running.
pub fn ignore_setgroups() -> io::Result<()> {
    let mut filter = [
        load_word(0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, 0, libc::SYS_setgroups as u32),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ALLOW),
        instruction(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_ERRNO),
    ];
    install(&mut filter, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW).map(drop)
}

/// A jump skips `jt` instructions where its test holds, and `jf` where not.
fn instruction(code: u32, jt: u8, jf: u8, k: u32) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt, jf, k }
}

fn load_word(offset: u32) -> libc::sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, offset)
}

fn install(filter: &mut [libc::sock_filter], flags: libc::c_ulong) -> io::Result<libc::c_long> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: `program` points at `filter`, which outlives the call.
    let result =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) };
    Ok(Errno::result(result)?)
}

fn intercept(filter: &mut [libc::sock_filter]) -> io::Result<OwnedFd> {
    // Go signals its threads often, and without the last flag each signal would start the wait again.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
        | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW
        | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: with the first flag, the result is a new descriptor.
    install(filter, flags).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

nix::ioctl_readwrite!(receive_notification, b'!', 0, libc::seccomp_notif);
nix::ioctl_readwrite!(answer_notification, b'!', 1, libc::seccomp_notif_resp);

/// The next system call that waits.
pub fn next_call(listener: &OwnedFd) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: the struct is plain integers, and the kernel demands it zeroed.
    unsafe {
        let mut notification: libc::seccomp_notif = std::mem::zeroed();
        receive_notification(listener.as_raw_fd(), &mut notification).map(|_| notification)
    }
}

/// Lets a waiting sync go on to the real system call.
pub fn release_sync(listener: &OwnedFd, id: u64) -> nix::Result<()> {
    answer(listener, id, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)
}

/// Makes a waiting call return 0 without running.
pub fn pretend(listener: &OwnedFd, id: u64) -> nix::Result<()> {
    answer(listener, id, 0)
}

fn answer(listener: &OwnedFd, id: u64, flags: u32) -> nix::Result<()> {
    let mut answer = libc::seccomp_notif_resp { id, val: 0, error: 0, flags };
    // SAFETY: the request matches the struct.
    unsafe { answer_notification(listener.as_raw_fd(), &mut answer).map(drop) }
}
