//! Ruby in the features that serve every language.

use crate::suite_runtimes::runtimes::{assert_whole, record};
use crate::support::*;

#[test]
fn under_yjit_c_methods_have_their_names_and_lines() {
    for ruby in [on_path("/usr/bin/ruby"), installed("ruby-4.0/bin/ruby")].into_iter().flatten() {
        let scratch = record(&ruby, "./scoville TOOL --yjit yjit_callee.rb");
        let mine = scratch.report(&["--mine"]);
        for (line, callee) in [(9, "Array#sort"), (11, "String#gsub")] {
            let time = mine.sum("time_ms", |row| Report::is_at(row, "yjit_callee.rb", line) && row["callee"] == callee);
            assert!(time > 500.0, "{mine}");
        }
        assert_whole(&mine);
    }
    let Some(ruby) = installed("ruby-3.4/bin/ruby") else { return };
    let mine = record(&ruby, "./scoville TOOL --yjit yjit_lines.rb").report(&["--mine"]);
    let is_on_def = |row: &serde_json::Value| row["source"].as_str().is_some_and(|text| text.starts_with("def work"));
    assert!(mine.sum("percent", is_on_def) > 60.0, "{mine}");
    mine.finding("jit-lines-unknown");
}

#[test]
fn under_yjit_a_loop_without_calls_stands_on_its_def() {
    const PROGRAM: &str = "def checksum(n)
  sum = j = 0
  label = n.to_s.upcase
  while j < n
    sum = (sum * 31 + j) % 1_000_003
    j += 1
  end
end
40.times { checksum(1) }
800.times { checksum(100_000) }";
    let Some(ruby) = installed("ruby-4.0/bin/ruby") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("loop.rb", PROGRAM);
    let summary = scratch.sh(&format!("./scoville {} --yjit loop.rb", ruby.display()));
    assert!(summary.contains("loop.rb:1  ") && summary.contains("jit-lines-unknown"), "{summary}");
    let mine = scratch.report(&["--mine", "--focus", "checksum"]);
    assert!(mine.percent_at("loop.rb", 1) > 90.0, "{mine}");
    let annotated = scratch.sh("./scoville annotate");
    let on_def = annotated.lines().find(|line| line.ends_with("def checksum(n)")).unwrap();
    assert!(on_def.trim_start().split('%').next().unwrap().parse::<f64>().unwrap() > 50.0, "{annotated}");
}

#[test]
fn ruby_has_its_lines_and_with_the_option_its_objects() {
    let scratch = Scratch::with(&["fixtures/objects"]);
    let conda = |version| installed(&format!("ruby-{version}/bin/ruby"));
    let rubies = ["2.7", "3.3", "3.4", "4.0"].into_iter().map(conda);
    for ruby in rubies.flatten() {
        println!("{}", ruby.display());
        assert_eq!(
            scratch.sh(&format!("./scoville --objects {} objects.rb 2>/dev/null", ruby.display())),
            "30300000\n"
        );
        // The collector's own tables are allocated under these lines too.
        let report =
            scratch.assert_bytes("--measure peak --phase running", "objects.rb", &[("KEPT", 12e6), ("TEXT", 30e6)]);
        assert!(!report.codes().contains(&"heap-incomplete"), "{report}");
        let churned = scratch.report(&["--measure", "alloc", "--mine"]);
        let bytes = churned.bytes_at("objects.rb", scratch.marked_line("objects.rb", "CHURNED"));
        assert!((36e6..44e6).contains(&bytes), "{churned}");
    }
    for (option, ruby) in
        [("--heap", conda("3.4")), ("--objects", conda("3.2")), ("--objects", on_path("/usr/bin/ruby"))]
    {
        let Some(ruby) = ruby else { continue };
        scratch.sh(&format!("./scoville {option} {} objects.rb", ruby.display()));
        let report = scratch.assert_bytes("--measure peak", "objects.rb", &[("TEXT", 30e6)]);
        assert!(report.0["findings"].to_string().contains("Record with --objects"), "{report}");
    }
}

#[test]
fn a_rails_view_is_one_row_in_a_diff() {
    let Some(ruby) = on_path("/usr/bin/ruby") else { return };
    let scratch = Scratch::with(&["workloads/answers"]);
    let record = |name| format!("TMPDIR=$PWD ./scoville -o {name}.scov {} erb_diff.rb 2>/dev/null", ruby.display());
    let diff = scratch.sh(&format!("{}; {}; ./scoville diff a.scov b.scov --mine --json", record("a"), record("b")));
    let diff = Report::parse(diff.as_bytes());
    let views: Vec<_> = diff.rows().iter().filter(|row| Report::is_at(row, "page.html.erb", 2)).collect();
    assert!(views.len() == 1 && views[0]["verdict"] == "noise", "{views:?}");
    let mine = scratch.report(&["a.scov", "--mine"]);
    assert!(mine.rows().iter().any(|row| row["callees"].to_string().contains("require action_view")), "{mine}");
}

#[test]
fn a_template_keeps_its_text_when_its_generated_ending_is_sampled() {
    const PROGRAM: &str = "require 'erb'
class Buffer < String
  def to_s = (5_000_000.times {}; super)
end
template = ERB::Compiler.new(nil).tap { |it| it.pre_cmd, it.post_cmd = ['out = Buffer.new'], ['out.to_s'] }
template.put_cmd = template.insert_cmd = 'out.concat'
path = File.expand_path('page.erb')
eval(template.compile(File.read(path)).first, binding, path, 0)";
    let Some(ruby) = on_path("/usr/bin/ruby") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("page.erb", "<% 5_000_000.times {} %>\n");
    scratch.write("render.rb", PROGRAM);
    scratch.sh(&format!("./scoville {} render.rb", ruby.display()));
    let stacks = scratch.report(&["--stacks"]);
    let is_past_the_end = |frame| Report::is_at(frame, "page.erb", 2);
    assert!(stacks.rows().iter().any(|row| row["frames"].as_array().unwrap().iter().any(is_past_the_end)), "{stacks}");
    assert!(!stacks.codes().contains(&"stale-source"), "{stacks}");
}

#[test]
fn a_callee_is_named_past_a_delegator() {
    let Some(ruby) = on_path("/usr/bin/ruby") else { return };
    let scratch = Scratch::with(&[]);
    scratch
        .write("sum.rb", "require 'delegate'\nlist = SimpleDelegator.new([1.5] * 1_000_000)\n200.times { list.sum }\n");
    scratch.sh(&format!("./scoville {} sum.rb", ruby.display()));
    let mine = scratch.report(&["--mine"]);
    assert!(Report::is_at(&mine.rows()[0], "sum.rb", 3) && mine.rows()[0]["callee"] == "Array#sum", "{mine}");
}

#[test]
fn a_gems_thread_pool_works_for_the_line_that_waits_for_it() {
    let Some(ruby) = on_path("/usr/bin/ruby") else { return };
    as_a_user(
        |scratch| scratch.copy(&["fixtures/handover/pool.rb"]),
        |way| {
            let true_ms: f64 =
                way.record(&format!("{} pool.rb", ruby.display())).lines().next().unwrap().parse().unwrap();
            let (mine, line) = (way.scratch.report(&["--mine"]), way.scratch.marked_line("pool.rb", "WAIT"));
            let found_ms = mine
                .sum("time_ms", |row| Report::is_at(row, "pool.rb", line) || Report::is_at(row, "pool.rb", line - 1));
            assert!((found_ms / true_ms - 1.0).abs() < 0.1, "{found_ms} ms for {true_ms} in {mine}");
        },
    );
}
