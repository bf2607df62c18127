//! Starting a sandbox, and the gateway's hold on one that runs.

mod bubblewrap;
mod channel;
mod init;
mod private;
mod proxy;
mod seccomp;
mod watch;

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStdin;
use tokio_util::sync::DropGuard;

use self::channel::{Job, Program};
use self::private::Private;
use self::proxy::Proxy;
use self::watch::Watch;
use super::check::{Check, Condition};
use super::mounts::Mounts;
use super::plan::Plan;
use super::refused::RefusedConnections;
use super::{parts, planner};
use crate::children::process::{Process, locate};
use crate::config::{GatewayFiles, Local, Profile};
use crate::core::error::{Error, Result};

pub use self::init::run_if_init;

/// How long bubblewrap may take to build a sandbox.
const SETUP_LIMIT: Duration = Duration::from_secs(30);

pub struct Sandbox {
    /// When this closes, however the gateway ends, process 1 of the sandbox ends all in it.
    channel: UnixStream,
    watch: Watch,
    mounts: Mounts,
    gateway_files: Arc<GatewayFiles>,
    _proxy: DropGuard,
}

/// A sandbox that is ready to be built.
struct Launch {
    command: Command,
    channel: UnixStream,
    job: Job,
    watch: Watch,
}

impl Sandbox {
    /// A sandbox that is found breached is ended at once, whatever its child is doing.
    pub fn check(&self, check: Check) -> Condition {
        let condition = match check {
            Check::EachPath if !parts::are_hidden(&self.gateway_files, &self.mounts) => Condition::Breached,
            _ => self.watch.condition(check),
        };
        if condition == Condition::Breached {
            channel::abort(&self.channel);
        }
        condition
    }

    pub fn end(&self) {
        let _ = self.channel.shutdown(Shutdown::Write);
    }
}

/// Fails if something is known to stand in the server's way. It starts nothing and writes nothing.
pub fn check(local: &Local, profile: &Profile) -> Result<()> {
    bubblewrap::find(&profile.gateway_files.writable)?;
    planner::plan(local, profile).map(drop)
}

/// `owner` is a name for the private folders that no other child has.
pub async fn start(
    local: &Local,
    profile: &Profile,
    owner: &str,
    refused: Arc<RefusedConnections>,
) -> Result<(Process, Sandbox)> {
    let bubblewrap = bubblewrap::find(&profile.gateway_files.writable)?;
    let plan = planner::plan(local, profile)?;
    let program = locate(local)?;
    let mounts = plan.mounts.clone();
    let private = Private::create(&profile.gateway_files.sandboxes, owner)?;
    for folder in &plan.to_create {
        std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, &cause))?;
    }
    let Launch {
        command,
        channel,
        mut job,
        watch,
    } = Launch::new(&bubblewrap, plan, &local.cwd, &private)?;
    job.forwarded = proxy::forwarded(&profile.network);
    job.program = Some(Program {
        path: program.into(),
        args: local.args.clone(),
        env: local.env.clone().into_iter().collect(),
        home_links: private::home_links(profile),
    });

    let (input, stdin) = io::pipe().map_err(Error::new)?;
    let stdin = ChildStdin::from_std(OwnedFd::from(stdin).into()).map_err(Error::new)?;
    let mut process = Process::start(command.into(), Some(stdin))?;
    let handing_over = tokio::task::spawn_blocking(move || {
        let listeners = channel::hand_over(&channel, &job, input.into())?;
        io::Result::Ok((channel, listeners))
    });
    let (channel, listeners): (_, Vec<TcpListener>) = match handing_over.await.map_err(Error::new)? {
        Ok(ready) => ready,
        Err(cause) => {
            let mut said = String::new();
            let _ = tokio::time::timeout(Duration::from_secs(1), process.stderr.read_to_string(&mut said)).await;
            return Err(bubblewrap::failure(&said, &cause));
        }
    };
    let sandbox = Sandbox {
        channel,
        watch,
        mounts,
        gateway_files: profile.gateway_files.clone(),
        _proxy: Proxy::new(&profile.network, &local.env, refused)
            .serve(listeners)
            .map_err(Error::new)?,
    };
    Ok((process, sandbox))
}

/// Builds the server's sandbox, and starts nothing in it. It writes only to a scratch folder.
pub fn try_out(local: &Local, profile: &Profile) -> Result<Plan> {
    let bubblewrap = bubblewrap::find(&profile.gateway_files.writable)?;
    let plan = planner::plan(local, profile)?;
    let mut trial = plan.clone();
    for folder in std::mem::take(&mut trial.to_create) {
        trial.mounts.0.remove(&folder);
        trial.watched.remove(&folder);
    }
    build_and_end(&bubblewrap, trial, &local.cwd)?;
    Ok(plan)
}

/// [`try_out`], for a sandbox with only the system's files in it. Once that has worked, it is not tried again.
pub fn try_machine(gateway_files: &GatewayFiles) -> Result<()> {
    static HAS_WORKED: AtomicBool = AtomicBool::new(false);
    if !HAS_WORKED.load(Relaxed) {
        let bubblewrap = bubblewrap::find(&gateway_files.writable)?;
        build_and_end(&bubblewrap, planner::plan_of_the_system(), Path::new("/usr"))?;
        HAS_WORKED.store(true, Relaxed);
    }
    Ok(())
}

fn build_and_end(bubblewrap: &Path, plan: Plan, cwd: &Path) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("write to", &std::env::temp_dir(), &cause))?;
    let private = Private::create(scratch.path(), "trial")?;
    let Launch {
        mut command,
        channel,
        job,
        ..
    } = Launch::new(bubblewrap, plan, cwd, &private)?;
    let spawned = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut trial = spawned.map_err(|cause| Error::io("start", command.get_program().as_ref(), &cause))?;
    drop(command);
    let handed_over = io::pipe().and_then(|(input, _)| channel::hand_over(&channel, &job, input.into()));
    drop(channel);
    if handed_over.is_err() {
        let _ = trial.kill();
    }
    let mut said = String::new();
    let _ = trial.stderr.take().map(|mut it| it.read_to_string(&mut said));
    let _ = trial.wait();
    handed_over
        .map(drop)
        .map_err(|cause| bubblewrap::failure(&said, &cause))
}

impl Launch {
    fn new(bubblewrap: &Path, plan: Plan, cwd: &Path, private: &Private) -> Result<Self> {
        let (watch, mounted) = Watch::new(&plan)?;
        let mut command = bubblewrap::command(bubblewrap, plan, cwd, private)?;
        let (channel, far_end) = UnixStream::pair().map_err(Error::new)?;
        channel.set_read_timeout(Some(SETUP_LIMIT)).map_err(Error::new)?;
        channel.set_write_timeout(Some(SETUP_LIMIT)).map_err(Error::new)?;
        command.stdin(OwnedFd::from(far_end));
        let job = Job {
            mounted,
            forwarded: Vec::new(),
            program: None,
        };
        Ok(Self {
            command,
            channel,
            job,
            watch,
        })
    }
}
