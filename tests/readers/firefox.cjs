// firefox.cjs FILE QUERY...: loads a file with the Firefox Profiler's own code, and prints its answer to a query.
const { execFileSync } = require("node:child_process");
const { join } = require("node:path");

const cli = join(process.env.NODE_PATH, ".bin/profiler-cli");
// Its session files stay in the test's folder.
const options = { env: { ...process.env, HOME: process.cwd(), PROFILER_CLI_SESSION_DIR: join(process.cwd(), "pq"), PROFILER_CLI_LOAD_TIMEOUT_MS: "60000" } };
const run = (/** @type {string[]} */ ...words) => execFileSync(process.execPath, [cli, ...words], options).toString();

run("load", process.argv[2]);
try {
  console.log(run(...process.argv.slice(3)));
} finally {
  run("stop");
}
