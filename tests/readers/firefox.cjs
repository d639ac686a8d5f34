// firefox.cjs FILE QUERY...: loads a file with the Firefox Profiler's own code, and prints its answer to a query.
const { spawn, spawnSync } = require("node:child_process");
const { join, resolve } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");

const cli = join(process.env.NODE_PATH, ".bin/profiler-cli");
const options = { env: { ...process.env, PROFILER_CLI_SESSION_DIR: resolve("sessions") }, encoding: "utf8" };

async function main() {
  // `profiler-cli load` gives its daemon only half a second to start, which a busy machine misses.
  const daemon = spawn(process.execPath, [cli, "--daemon", resolve(process.argv[2]), "--session", "test"], { ...options, stdio: "ignore" });
  const deadline = Date.now() + 90_000;
  let answer;
  do {
    await sleep(300);
    answer = spawnSync(process.execPath, [cli, ...process.argv.slice(3), "--session", "test"], options);
  } while (answer.status !== 0 && daemon.exitCode === null && Date.now() < deadline);
  daemon.kill();
  console.log(answer.stdout);
  console.error(answer.stderr);
  process.exitCode = answer.status ?? 1;
}

main();
