#!/usr/bin/env node
// Starts the native toolbound that npm installed for this platform, and ends as it does.
"use strict";

const { spawn } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { constants } = require("node:os");

const SCOPE = "@toolbound/";
const platform = `${process.platform}-${process.arch}`;
const isWindows = process.platform === "win32";
const GLIBC = process.platform === "linux" ? " It needs glibc, which Alpine lacks." : "";

/**
 * @param {string} path
 * @returns {{version: string, optionalDependencies?: Record<string, string>}}
 */
function manifest(path) {
  return JSON.parse(readFileSync(require.resolve(path), "utf8"));
}

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

/** @returns {string} */
function program() {
  const { version, optionalDependencies = {} } = manifest("./package.json");
  const name = SCOPE + platform;
  if (!(name in optionalDependencies)) {
    const built = Object.keys(optionalDependencies).map((it) => it.slice(SCOPE.length));
    fail(`toolbound is built for ${built.join(", ")}, and not for ${platform}; build it with cargo`);
  }
  let found;
  try {
    found = manifest(`${name}/package.json`).version;
  } catch {
    fail(
      `the package ${name}, which holds the program, is not installed.${GLIBC}\n` +
        "  Install toolbound again on this machine, without --omit=optional or --no-optional.",
    );
  }
  if (found !== version) {
    fail(`toolbound ${version} found ${name} ${found}; install both again`);
  }
  return require.resolve(`${name}/toolbound${isWindows ? ".exe" : ""}`);
}

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGQUIT", "SIGHUP", "SIGTERM"];

/** @param {NodeJS.Signals} signal */
function forward(signal) {
  // A terminal's keys then arrive twice, which the program takes as once.
  // A Windows console tells both processes, and `kill` there leaves no time to end well.
  if (!isWindows) child.kill(signal);
}

const path = program();
for (const signal of SIGNALS) process.on(signal, forward);
const child = spawn(path, process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(`cannot start the program: ${error.message}.${GLIBC}`));
child.on("exit", (code, signal) => {
  if (signal === null) process.exit(code ?? 2);
  process.exitCode = 128 + constants.signals[signal];
  if (SIGNALS.includes(signal)) {
    process.off(signal, forward);
    process.kill(process.pid, signal);
  }
});
