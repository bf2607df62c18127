//! Killing a command at each of its steps in turn. `kill.c` counts them, on Linux.

use super::{Project, Run, shipped};

/// For each step, puts the state folder back as it is now, runs `args` until the kill, and calls `check`. It gives the number of
/// steps. Each rename has a sync on both sides, so those need not be counted.
pub fn at_each_step(project: &Project, args: &[&str], mut check: impl FnMut()) -> usize {
    let source = shipped("tests/support/kill.c");
    project
        .program("cc", &["-shared", "-fPIC", "-o", "kill.so", &source])
        .run()
        .ok();
    project.copy(".metamcp", "before");
    for step in 1.. {
        project.copy("before", ".metamcp");
        let mut command = project.command(args);
        command
            .env("LD_PRELOAD", project.path("kill.so"))
            .env("KILL_AT", step.to_string());
        let ran = command.run();
        if ran.status != -1 {
            ran.ok();
            return step - 1;
        }
        check();
    }
    0
}
