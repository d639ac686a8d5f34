//! CRuby: every C method by name, with the native code under it.

use crate::support::{Background, Report, Scratch, assert_near, installed, on_path, undisturbed, wait_until};
use std::io::{Read, Write};

/// The command that starts each Ruby, after whatever prepares it.
fn every_ruby() -> Vec<(String, String)> {
    let conda = |version| installed(&format!("ruby-{version}/bin/ruby"));
    let plain = ["2.7", "3.2", "3.3", "3.4", "4.0"].into_iter().map(conda).chain([on_path("/usr/bin/ruby")]).flatten();
    let stripped = ["3.4", "4.0"].into_iter().filter_map(conda).map(|ruby| {
        let home = ruby.ancestors().nth(2).unwrap().display();
        let copy = format!("mkdir bin lib; ln -s {home}/lib/* lib; rm lib/libruby*; cp -P {home}/lib/libruby.so* lib; cp {home}/bin/ruby bin; strip bin/ruby lib/libruby.so.*.*.*;");
        (copy, "bin/ruby".to_owned())
    });
    plain.map(|ruby| (String::new(), ruby.display().to_string())).chain(stripped).collect()
}

fn record((prepare, ruby): &(String, String), arguments: &str) -> Scratch {
    println!("{prepare} {ruby} {arguments}");
    let scratch = Scratch::with(&["workloads/ruby", "fixtures/rubies.rb"]);
    scratch.sh(&format!("{prepare} ./scoville {ruby} {arguments}"));
    scratch
}

#[test]
fn both_c_methods_are_named_on_every_version() {
    undisturbed(|| {
        for ruby in every_ruby() {
            let scratch = record(&ruby, "hot.rb 1");
            let mine = scratch.report(&["--mine", "--focus", "heavy", "--focus", "light"]);
            for (row, (mark, share, callee)) in
                mine.rows().iter().zip([("HOT75", 75.0, "Array#sort"), ("HOT25", 25.0, "Zlib.crc32")])
            {
                assert_near(mine.percent_at("hot.rb", scratch.marked_line("hot.rb", mark)), share, &mine);
                assert_eq!((&row["callee"], &row["language"]), (&callee.into(), &"ruby".into()));
            }
            assert!(scratch.report(&["--stacks"]).percent_under(&["Object#light", "Zlib.crc32", "crc32_z"]) > 12.0);
        }
    });
}

#[test]
fn lines_are_rubys_own_and_every_thread_has_its_stack() {
    for ruby in every_ruby() {
        let scratch = record(&ruby, "rubies.rb callers long_method family collect");
        let stacks = scratch.report(&["--stacks"]);
        let sandwich = [
            "Shop::Till.open",
            "Shop::Till#total",
            "Array#sort",
            "qsort_r",
            "block in Shop::Till#total",
            "Object#spin",
        ];
        let row = stacks.rows().iter().find(|row| Report::passes(row, &sandwich)).unwrap_or_else(|| panic!("{stacks}"));
        // Ruby gives a C method, and in some versions an internal one, its caller's line.
        let own = row["frames"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|frame| frame["file"].as_str().is_some_and(|file| file.ends_with("rubies.rb")));
        let mut ours: Vec<u64> = own.map(|frame| frame["line"].as_u64().unwrap()).collect();
        let mut rubys: Vec<u64> = scratch
            .read("callers")
            .split(' ')
            .skip(1)
            .map(|line| line.parse().unwrap())
            .filter(|&line| line < 100)
            .collect();
        rubys.reverse();
        [&mut ours, &mut rubys].into_iter().for_each(|lines| lines.dedup());
        assert!(rubys.len() == 4 && ours.starts_with(&rubys), "{ours:?} against {rubys:?}");

        let time_ms = |percent: f64| percent * stacks.total("time_ms") / 100.0;
        assert!(time_ms(stacks.percent_through("long.rb", 402)) > 140.0, "{stacks}");
        for path in [
            &["Object#in_thread", "Zlib.deflate", "deflate"][..],
            &["Object#in_fiber"],
            &["Object#in_child"],
            &["Object#collect", "[garbage collection]"],
        ] {
            assert!(time_ms(stacks.percent_under(path)) > 200.0, "{path:?} in {stacks}");
        }
    }
}

#[test]
fn under_yjit_ruby_stacks_stay_right() {
    for ruby in ["3.3", "4.0"].into_iter().filter_map(|version| installed(&format!("ruby-{version}/bin/ruby"))) {
        let scratch = record(&(String::new(), ruby.display().to_string()), "--yjit rubies.rb callers");
        let stacks = scratch.report(&["--stacks", "--focus", "spin"]);
        let path = [
            "<main>",
            "Shop::Till.open",
            "Shop::Till#total",
            "Array#sort",
            "block in Shop::Till#total",
            "Object#burn",
            "Object#spin",
        ];
        assert!(
            stacks.total("time_ms") > 200.0 && stacks.sum("percent", |row| Report::passes(row, &path)) > 99.0,
            "{stacks}"
        );
        assert!(stacks.percent_under(&path) > 99.0, "{stacks}");
    }
}

#[test]
fn ruby_is_found_behind_bundler_and_rake() {
    let (Some(bundle), Some(_)) = (on_path("/usr/bin/bundle"), on_path("/usr/bin/rake")) else { return };
    let scratch = Scratch::with(&["workloads/ruby"]);
    scratch.write("Gemfile", "gem 'rake'\n");
    scratch.write("Rakefile", "task(:default) { ruby 'hot.rb', '0.6' }\n");
    scratch.sh(&format!("./scoville {} exec rake", bundle.display()));
    assert!(scratch.report(&["--mine"]).sum("time_ms", |row| row["callee"] == "Array#sort") > 350.0);
}

/// Starts puma on loopback, and returns its address.
pub fn serve(scratch: &Scratch, command: &mut std::process::Command) -> (Background, String) {
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    let server = Background::start(command.args(["-t", "4:4", "-b", "tcp://127.0.0.1:0"]).stdout(log));
    wait_until("puma listens", || scratch.read("log").contains("Ctrl-C"));
    (server, scratch.read("log").split("Listening on http://").nth(1).unwrap().lines().next().unwrap().to_owned())
}

pub fn request(address: &str) -> String {
    let (mut stream, mut answer) = (std::net::TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).unwrap();
    assert!(answer.contains("200 OK"), "{answer}");
    answer
}

#[test]
fn rails_under_yjit_has_whole_stacks() {
    let Some(puma) = on_path("/usr/bin/puma") else { return };
    let scratch = Scratch::with(&["fixtures/rails_app.ru"]);
    let mut command = scratch.scoville(&["-n", "1", puma.to_str().unwrap(), "rails_app.ru"]);
    let (mut scoville, address) = serve(&scratch, command.env("RUBYOPT", "--yjit"));
    (0..100).for_each(|_| _ = request(&address));
    scoville.signal("TERM");
    scoville.exit_code();
    let stacks = scratch.report(&["--stacks"]);
    let lacks_frames = |row: &_| Report::functions(row).iter().any(|name| name.starts_with("[missing"));
    assert!(stacks.sum("samples", lacks_frames) < 0.05 * stacks.total("samples"), "{stacks}");
    assert!(stacks.percent_under(&["Puma::Server#process_client", "ItemsController#index"]) > 30.0, "{stacks}");
    assert!(scratch.report(&["--stacks", "--raw"]).percent_under(&["[compiled bytecode]"]) > 30.0);
}

#[test]
fn a_threaded_server_has_its_c_methods_named() {
    let Some(puma) = on_path("/usr/bin/puma") else { return };
    let scratch = Scratch::with(&[]);
    scratch.write("config.ru", "require 'json'; require 'digest'\nrun ->(_) { [200, {}, [Digest::SHA256.hexdigest(JSON.generate((1..3000).map(&:to_s).sort))]] }\n");
    let (server, address) = serve(&scratch, &mut scratch.command(puma));
    let mut scoville = Background::start(&mut scratch.scoville(&["attach", &server.pid(), "--duration", "2"]));
    for _ in 0..5000 {
        request(&address);
        if scoville.0.try_wait().unwrap().is_some() {
            break;
        }
    }
    assert_eq!(scoville.exit_code(), Some(0));
    let stacks = scratch.report(&["--stacks"]);
    let unnamed = stacks.sum("samples", |row| Report::functions(row).iter().any(|name| name.contains("[C method")));
    assert!(
        unnamed < 0.01 * stacks.total("samples")
            && stacks.percent_under(&["Puma::Server#process_client", "Array#sort"]) > 2.0,
        "{stacks}"
    );
}

#[test]
fn one_process_may_hold_python_and_ruby() {
    let (Some(config), Some(_)) = (on_path("/usr/bin/python3-config"), on_path("/usr/bin/ruby")) else { return };
    let scratch = Scratch::with(&["fixtures/two_runtimes.c"]);
    scratch.write("outer.py", "import host\ndef outer():\n    host.run_ruby()\nouter()\n");
    scratch.write("inner.rb", "def inner\n  i = 0\n  i += 1 while i % 99_999 > 0 || Process.times.utime < 0.8\nend\n");
    let python = format!("$({} --includes --ldflags --embed)", config.display());
    scratch
        .sh(&format!("gcc -O1 -g two_runtimes.c -o two {python} $(pkg-config --cflags --libs ruby); ./scoville ./two"));
    let stacks = scratch.report(&["--stacks"]);
    assert!(stacks.percent_under(&["main", "<module>", "outer", "run_ruby", "Object#inner"]) > 80.0, "{stacks}");
    assert!(stacks.percent_through("outer.py", 3) > 80.0 && stacks.percent_through("inner.rb", 3) > 80.0, "{stacks}");
}
