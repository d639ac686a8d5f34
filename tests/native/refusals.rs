//! Programs that cannot take the agent do what they do alone.

use crate::support::*;

#[test]
fn programs_that_cannot_take_the_agent_run_as_alone() {
    let Some(_) = on_path("musl-gcc").and(on_path("clang")) else { return };
    let builds = [
        ("gcc -fsanitize=address", "has a sanitizer"),
        ("gcc -fsanitize=leak", "has a sanitizer"),
        ("clang -fsanitize=address", "has a sanitizer"),
        ("gcc -static", "statically linked"),
        ("musl-gcc", "another C library"),
        #[cfg(target_arch = "x86_64")]
        ("clang -m32 -nostdlib -e main -pie -fPIC /lib32/libc.so.6", "32-bit"),
    ];
    let source = "int dprintf(int, const char *, ...), system(const char *); void exit(int); long clock(void);
        int main(void) { while (clock() < 300000) for (volatile int i = 0; i < 1000000; i++); dprintf(1, \"%d\\n\", system(\"/bin/echo child\")); exit(3); }";
    for (compiler, reason) in builds {
        let build = |scratch: Scratch| {
            scratch.write("odd.c", source);
            scratch.sh(&format!("{compiler} -g odd.c -o odd"));
            scratch
        };
        each_way(build, |way| {
            for script in ["$RUN sh -c './odd; exit'", "$RUN ./odd"] {
                assert_eq!(way.assert_same(script), "child\n0\n", "{compiler}");
                let stacks = way.stacks();
                if !way.has_perf {
                    assert!(
                        stacks.finding("agent-unavailable")["message"].as_str().unwrap().contains(reason),
                        "{stacks}"
                    );
                    assert!(stacks.percent_in("[unsampled]") > 70.0, "{stacks}");
                } else if reason != "32-bit" {
                    assert!(stacks.percent_in("main") > 70.0, "{compiler}: {stacks}");
                }
            }
        });
    }
}

#[test]
fn a_short_run_still_gets_the_true_cause() {
    let scratch = Scratch::with(&["workloads/native/burn.h"]).fixture("deny", "");
    scratch.write("brief.c", "#include \"burn.h\"\nint main(void) { BURN_MS(20); usleep(200000); }");
    scratch.sh("gcc -static brief.c -o brief; ./deny perf ./scoville ./brief");
    assert!(scratch.report(&[]).finding("agent-unavailable").to_string().contains("statically linked"));
}
