//! Process 1 of a sandbox. It checks the mounts, starts the server, and ends when the server or the gateway does.
//!
//! The kernel ends every process of a namespace with its process 1, and lets none of them signal that. So no descendant of the
//! server lives on, whatever session or group it has moved to.

use std::convert::Infallible;
use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{self, Command};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Pid, Signal, WaitOptions};

use super::channel::{self, Job, Program};
use super::watch::Identity;
use super::{private, seccomp};
use crate::core::output;

pub const FLAG: &str = "--sandbox-init";
/// Between SIGTERM and the end. It is within the time for which the gateway waits.
const GRACE: Duration = Duration::from_millis(800);
/// As a shell gives it.
const COULD_NOT_START: i32 = 127;

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];
const VOID_VARIABLES: [&str; 6] = ["NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy", "TMP", "TEMP"];

static EXIT_STATUS: AtomicI32 = AtomicI32::new(COULD_NOT_START);

/// It returns only if this process is not that of a sandbox.
pub fn run_if_init() {
    if std::env::args_os().nth(1).is_some_and(|flag| flag == FLAG) && process::id() == 1 {
        let Err(cause) = run();
        output::remark(&format!("metamcp: {cause}"));
        exit();
    }
}

fn exit() -> ! {
    process::exit(EXIT_STATUS.load(Relaxed))
}

fn run() -> io::Result<Infallible> {
    close_inherited()?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (job, stdin) = channel::take_job(&channel)?;
    check_mounts(&job)?;

    // A port under 1024 cannot be had here, and is still reached through the proxy.
    let mut listeners: Vec<_> = job.forwarded.iter().flat_map(TcpListener::bind).collect();
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let proxy_address = proxy.local_addr()?;
    listeners.insert(0, proxy);
    seccomp::apply()?;
    channel::report_ready(&channel, listeners)?;

    let Some(program) = job.program else { exit() };
    // The thread comes first: once the server runs, it can lower this process's limits.
    let lifeline = channel.try_clone()?;
    thread::Builder::new().spawn(|| end_all_after(lifeline))?;
    let server = spawn(program, stdin, proxy_address)?;
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == server => {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                EXIT_STATUS.store(status.exit_status().or(signalled).unwrap_or(1), Relaxed);
                channel.shutdown(Shutdown::Read)?;
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => exit(),
        }
    }
}

/// What the gateway's own parent left open would lead out of the sandbox.
fn close_inherited() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name()));
    for name in names.collect::<io::Result<Vec<_>>>()? {
        if let Ok(descriptor @ 3..) = name.to_string_lossy().parse::<RawFd>() {
            let _ = nix::unistd::close(descriptor);
        }
    }
    Ok(())
}

/// Another server may have swapped a folder for a link after the gateway looked, and before bubblewrap did.
fn check_mounts(job: &Job) -> io::Result<()> {
    for (path, planned) in &job.mounted {
        if Identity::at(path.as_ref()) != Some(*planned) {
            let path = path.display();
            return Err(io::Error::other(format!("{path} was replaced in the meantime")));
        }
    }
    Ok(())
}

fn spawn(program: Program, stdin: OwnedFd, proxy: SocketAddr) -> io::Result<Pid> {
    for (place, target) in &program.home_links {
        let link = Path::new(private::HOME).join(place);
        // What the server has put there stays.
        let _ = link.parent().map(fs::create_dir_all);
        let _ = std::os::unix::fs::symlink(target, link);
    }
    let mut command = Command::new(&program.path);
    command.args(program.args).stdin(stdin).env_clear().envs(program.env);
    for name in VOID_VARIABLES {
        command.env_remove(name);
    }
    command.envs(PROXY_VARIABLES.map(|name| (name, format!("http://{proxy}"))));
    command.envs([
        ("HOME", private::HOME),
        ("TMPDIR", private::TEMP),
        ("NODE_USE_ENV_PROXY", "1"),
    ]);
    let server = command.spawn().map_err(|cause| {
        io::Error::other(format!(
            "cannot start {} in its sandbox: {cause}; put the folders of the program and its interpreter in `allowRead`",
            program.path.display()
        ))
    })?;
    Ok(Pid::from_child(&server))
}

fn end_all_after(mut lifeline: UnixStream) {
    if lifeline.read_exact(&mut [0]).is_ok() {
        exit();
    }
    // This is `kill(-1)`: every other process of the namespace.
    let _ = rustix::process::kill_process_group(Pid::INIT, Signal::TERM);
    thread::sleep(GRACE);
    exit();
}
