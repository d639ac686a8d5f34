//! A timeline's nested spans in the shape of calls, so that the page's views serve them too.

use super::{Rows, describe_nodes};
use crate::calls::Node;
use crate::flamegraph::colour;
use scoville_profile::Numbered;
use scoville_report::Amount;
use scoville_timeline::{Interval, Kind, Timeline, nesting};
use serde_json::{Value, json};

pub fn describe(timeline: &Timeline, rows: &mut Rows) -> Value {
    let (mut nodes, mut kinds) = (Numbered::default(), vec![Kind::Plain; timeline.names.len()]);
    for (thread, lane) in (0..).zip(&timeline.lanes) {
        let mut open = Vec::<Interval>::new();
        let as_call = |span: &Interval| {
            while open.pop_if(|outer| outer.end <= span.start).is_some() {}
            kinds[span.name as usize] = span.kind;
            let name = nodes.id(Node { parent: open.last().map(|outer| outer.name), place: span.name });
            // A plain span takes the state around it. libvips has no use for `Ready`, so that stands for none.
            let kind =
                if span.kind == Kind::Plain { open.last().map_or(Kind::Ready, |outer| outer.kind) } else { span.kind };
            open.push(Interval { name, kind, ..*span });
            Interval { name, kind, ..*span }
        };
        for part in nesting::states(&lane.spans.iter().map(as_call).collect::<Vec<_>>()) {
            rows.add(
                thread,
                part.kind as u32,
                part.name,
                [part.start, part.end],
                Amount { weight: part.length(), samples: 0 },
            );
        }
    }
    let function = |(name, kind): (&String, &Kind)| {
        let colour = match kind {
            Kind::Work => "#8ecbf0",
            Kind::Wait => "#f4b860",
            _ => colour(""),
        };
        json!({"name": name, "language": kind.name(), "colour": colour, "module": ""})
    };
    let measure = |name, says, kinds: &[Kind]| {
        let kinds: Value = kinds.iter().map(|&kind| kind as u8).collect();
        json!({"name": name, "says": says, "unit": "time", "kinds": kinds})
    };
    let place = |function| json!({"function": function, "file": null, "line": null, "own": false, "inlined": false});
    let each_node: Value = (0..nodes.items.len()).collect();
    json!({
        "about": format!("libvips profile, {} events", timeline.events),
        "measure": "work",
        "measures": [
            measure("work", "of work", &[Kind::Work]),
            measure("wait", "of waiting", &[Kind::Wait]),
            measure("wall", "inside gates", &Kind::ALL),
        ],
        "findings": timeline.findings,
        "ranks": null,
        "functions": timeline.names.iter().zip(&kinds).map(function).collect::<Value>(),
        "files": [],
        "places": (0..timeline.names.len()).map(place).collect::<Value>(),
        "nodes": describe_nodes(&nodes.items),
        "stacks": {"node": each_node, "mine": each_node, "callee": [], "phase": [], "instruction": []},
        "costs": "",
        "causes": [],
        "callees": [],
        "phases": [],
        "processes": [],
        "commands": {},
        "instructions": [],
    })
}
