//! The gem: a block, irb and a server.

use super::ruby::{request, serve};
use crate::support::*;
use std::process::Command;

const PATHS: &str = "export RUBYLIB=$PWD/ruby/lib PATH=$PWD:$PATH;";

pub fn with_gem(scratch: Scratch) -> Scratch {
    output_of(Command::new("cp").args(["-R", concat!(env!("CARGO_MANIFEST_DIR"), "/ruby")]).arg(scratch.path(".")));
    scratch.copy(&["fixtures/inside"])
}

fn assert_blocks(scratch: &Scratch, start: &str) {
    assert_eq!(scratch.sh(&format!("{PATHS} {start} -w blocks.rb")), "ok\n");
    assert_threads_of_a_block(scratch, ["Object#heavy", "Object#light"]);
}

#[test]
fn a_block_is_recorded_for_any_user_and_leaves_nothing_behind() {
    let Some(ruby) = on_path("/usr/bin/ruby") else { return };
    each_way(with_gem, |way| assert_blocks(way.scratch, &format!("{} {}", way.before, ruby.display())));
}

#[test]
fn a_block_is_recorded_in_the_oldest_and_the_newest_rubies() {
    for ruby in ["2.7", "4.0"].into_iter().filter_map(|version| installed(&format!("ruby-{version}/bin/ruby"))) {
        assert_blocks(&with_gem(Scratch::with(&[])), &ruby.display().to_string());
    }
}

#[test]
fn what_keeps_a_block_from_being_recorded_is_one_clear_error() {
    let Some(ruby) = installed("ruby-3.4/bin/ruby") else { return };
    let scratch = with_gem(Scratch::with(&[]));
    scratch.write("try.rb", "begin; Scoville.profile { puts 'ran' }; rescue Scoville::Error => e; puts e.message; end");
    scratch.sh("mkdir old; printf '#!/bin/sh\\necho scoville 0.0.1' >old/scoville; chmod +x old/scoville");
    let said = |start: &str| scratch.sh(&format!("{PATHS} {start} {} -rscoville try.rb 2>/dev/null", ruby.display()));
    assert!(said("PATH=/usr/bin").starts_with("the scoville program is not on PATH; install"));
    assert!(said("PATH=$PWD/old").contains("says `scoville 0.0.1`"));
    assert!(said("./scoville").starts_with("this process runs under scoville already"));
    assert_eq!(said(""), "ran\n");
}

#[test]
fn irb_shows_the_lines_that_were_typed() {
    let Some(bin) = installed("ruby-4.0/bin") else { return };
    let scratch = with_gem(Scratch::with(&[]));
    let terminal = Terminal(&scratch);
    let irb = format!("{PATHS} PATH={}:$PATH irb --noautocomplete --no-pager -rscoville", bin.display());
    terminal.tmux(&["new-session", "-d", "-x", "120", "-y", "60", &irb]);
    terminal.wait_for("irb(main):001");
    // A statement that is dropped takes no numbers.
    terminal.tmux(&["send-keys", "def dropped", "Enter"]);
    terminal.wait_for("irb(main):002");
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.wait_for("^C");
    terminal.tmux(&["send-keys", "def work\r(1..6_000_000).inject(:^)\rend\r"]);
    terminal.wait_for("=> :work");
    for name in ["first.scov", "second.scov"] {
        terminal.tmux(&["send-keys", &format!("Scoville.profile('{name}') {{ work }}"), "Enter"]);
        terminal.wait_for(&format!("Saved {name}"));
        let mine = scratch.report(&[name, "--mine"]);
        let top = &mine.rows()[0];
        assert!(Report::is_at(top, "(irb)", 2) && top["source"] == "(1..6_000_000).inject(:^)", "{mine}");
    }
}

#[test]
fn a_worker_of_puma_profiles_one_request_after_another() {
    let Some(puma) = on_path("/usr/bin/puma") else { return };
    let scratch = with_gem(Scratch::with(&[]));
    let mut command = scratch.command(puma);
    command.env("RUBYLIB", scratch.path("ruby/lib")).env("PATH", scratch.path("."));
    let (mut server, address) = serve(&scratch, command.args(["-w", "1", "--preload", "server.ru"]));
    for _ in 0..3 {
        let answer = request(&address);
        assert!(answer.ends_with("# PAGE"), "{answer}");
    }
    server.signal("INT");
    assert_eq!(server.exit_code(), Some(0));
}
