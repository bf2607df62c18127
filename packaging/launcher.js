#!/usr/bin/env node
// A command of npm's front package. It starts the binary that has this file's name, from this platform's package.
const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { basename } = require("node:path");
const { optionalDependencies } = require("../package.json");

const command = basename(__filename, ".js");
const platform = `${process.platform}-${process.arch}`;
const isWindows = process.platform === "win32";

function fail(message) {
  console.error(`${command}: ${message}`);
  process.exit(1);
}

function binary() {
  const name = `metamcp-bin-${platform}`;
  if (!(name in optionalDependencies)) fail(`there is no package for ${platform}. Build it from source with cargo.`);
  try {
    return require.resolve(`${name}/bin/${command}${isWindows ? ".exe" : ""}`);
  } catch {
    fail(`${name} is not installed. It is an optional dependency, so do not omit those. On Linux, it needs glibc.`);
  }
}

const signals = isWindows ? ["SIGINT", "SIGBREAK"] : ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"];
// A Windows console tells the child itself, and `kill` would end it before it had stopped its servers.
for (const signal of signals) process.on(signal, () => isWindows || child.kill(signal));

const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(error.message));
child.on("exit", (status, signal) => process.exit(status ?? 128 + constants.signals[signal]));
