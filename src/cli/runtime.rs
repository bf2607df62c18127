//! The async runtime, and the signals that stop it.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::flags::Context;
use super::form;
use crate::core::error::{Error, Result};
use crate::core::limits::STACK_BYTES;
use crate::gateway::{Caller, Confirmer, Gateway};
use crate::policy::Transport;
use crate::refusal::Audience;

/// Those that wait for a disk or a database. Each reserves a large stack, so there are fewer than tokio would allow.
const BLOCKING_THREADS: usize = 64;

/// Runs `job`, whose token is cancelled by a signal to stop.
///
/// One thread does it all. A call is a few tens of microseconds of work, less than handing it to another thread costs.
pub fn block_on<T>(job: impl AsyncFnOnce(CancellationToken) -> Result<T>) -> Result<T> {
    until_stopped(new_runtime()?, job)
}

/// The same with a thread for each core, for a gateway that serves many clients.
pub fn block_on_all_cores<T>(job: impl AsyncFnOnce(CancellationToken) -> Result<T>) -> Result<T> {
    let runtime = Builder::new_multi_thread()
        .thread_name("http")
        .thread_stack_size(STACK_BYTES)
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build();
    let runtime = runtime.map_err(Error::new)?;
    runtime.spawn(keep_a_timer_near());
    until_stopped(runtime, job)
}

/// Tokio wakes a sleeping thread whenever a timer is set that is the first to expire. Each request sets timers of many
/// seconds, so with one always nearer than those, no request pays for that.
async fn keep_a_timer_near() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn until_stopped<T>(runtime: Runtime, job: impl AsyncFnOnce(CancellationToken) -> Result<T>) -> Result<T> {
    let stop = CancellationToken::new();
    let done = runtime.block_on(async {
        stop_on_signals(&stop).map_err(Error::new)?;
        job(stop).await
    });
    // A blocking read of stdin cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_background();
    done
}

/// Runs a short `job`, and leaves the signals as they are, so that Ctrl-C still ends a prompt that follows.
pub fn run<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    new_runtime()?.block_on(job)
}

fn new_runtime() -> Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::new)
}

/// Runs `job` on a gateway for the shell's user, and then stops its children.
pub fn with_gateway<T>(context: &Context, job: impl AsyncFnOnce(&Arc<Gateway>, &Caller) -> Result<T>) -> Result<T> {
    let gateway = Gateway::new(context.settings()?)?;
    let requester = context.requester(Transport::Cli)?;
    block_on(async |stop| {
        // With `--json`, a script gets just what a model would.
        let audience = if context.flags.json {
            Audience::Model
        } else {
            Audience::Shell
        };
        let asker = form::asker();
        let confirmer = asker.as_ref().map(|asker| Confirmer::DuringTheCall(asker.ask.clone()));
        let done = job(
            &gateway,
            &Caller {
                audience,
                confirmer: confirmer.unwrap_or_default(),
                asker,
                ..Caller::new(Arc::new(requester), stop)
            },
        )
        .await;
        gateway.shut_down().await;
        done
    })
}

fn stop_on_signals(stop: &CancellationToken) -> std::io::Result<()> {
    macro_rules! stop_on {
        ($signal:expr) => {
            let mut signal = $signal?;
            let stop = stop.clone();
            tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
        };
    }
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        stop_on!(signal(SignalKind::terminate()));
        stop_on!(signal(SignalKind::interrupt()));
    }
    #[cfg(windows)]
    {
        stop_on!(tokio::signal::windows::ctrl_c());
        stop_on!(tokio::signal::windows::ctrl_close());
    }
    Ok(())
}
