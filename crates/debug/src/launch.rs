//! Starts gdb with the script. It travels in the environment, so no file is left behind.

use std::process::{Command, Stdio};

/// Each imports only those before it.
const MODULES: [(&str, &str); 9] = [
    ("cy_modules", include_str!("../gdb/cy_modules.py")),
    ("cy_frames", include_str!("../gdb/cy_frames.py")),
    ("cy_names", include_str!("../gdb/cy_names.py")),
    ("cy_values", include_str!("../gdb/cy_values.py")),
    ("cy_logic", include_str!("../gdb/cy_logic.py")),
    ("cy_expressions", include_str!("../gdb/cy_expressions.py")),
    ("cy_breaks", include_str!("../gdb/cy_breaks.py")),
    ("cy_stepping", include_str!("../gdb/cy_stepping.py")),
    ("cy_commands", include_str!("../gdb/cy_commands.py")),
];

const LOAD: &str = "python import json, os, sys, types; \
    [exec(compile(text, name, 'exec'), sys.modules.setdefault(name, types.ModuleType(name)).__dict__) \
    for name, text in json.loads(os.environ['SCOVILLE_GDB_SCRIPT'])]";

/// A gdb command to which the caller adds the user's arguments.
pub fn gdb_with_commands() -> Result<Command, String> {
    let trial = Command::new("gdb").args(["-nx", "-batch", "-ex", "python import json"]).stdin(Stdio::null()).output();
    let trial =
        trial.map_err(|error| format!("cannot run gdb: {error}; install it, as with `sudo apt install gdb`"))?;
    if !trial.status.success() {
        let said = String::from_utf8_lossy(&trial.stderr);
        return Err(format!(
            "this gdb cannot run Python ({}); install the full `gdb` package, not `gdb-minimal`",
            said.trim()
        ));
    }
    let own_path = std::env::current_exe().map_err(|error| format!("cannot find scoville's own file: {error}"))?;
    let mut gdb = Command::new("gdb");
    gdb.env("SCOVILLE_GDB_SCRIPT", serde_json::json!(MODULES).to_string()).env("SCOVILLE_GDB_MAPPER", own_path);
    gdb.args([
        "-q",
        "-ex",
        LOAD,
        "-ex",
        "unset environment SCOVILLE_GDB_SCRIPT",
        "-ex",
        "unset environment SCOVILLE_GDB_MAPPER",
    ]);
    Ok(gdb)
}
