//! HotSpot, as far as its perf map goes.

use crate::{Building, Detection, Naming, Recording, Runtime};
use scoville_binary::Image;

pub struct Java;

impl Runtime for Java {}

impl Recording for Java {
    fn detect(&self, image: &Image) -> Option<Detection> {
        let fix = "Run it with `-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`, or call \
                   `jcmd PID Compiler.perfmap` before the recording ends.";
        image.exported("gHotSpotVMStructs").map(|_| Detection::SilentJit { name: "The JVM", fix })
    }
}

impl Naming for Java {}

impl Building for Java {}
