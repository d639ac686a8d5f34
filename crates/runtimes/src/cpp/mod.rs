//! C++.

mod advice;
mod demangle;
mod lambdas;

pub use demangle::demangle;

use crate::advice::Advice;
use crate::{
    AsCallee, Binary, Building, Colour, Language, Membership, Naming, Recording, Resolved, Runtime, Symbolizer,
};
use scoville_binary::SourceFrame;

pub struct Cpp;

const NAME: &str = "c++";
static LANGUAGE: [Language; 1] = [Language {
    dwarf_names: &["C_plus_plus"],
    extensions: &["cpp", "cc", "cxx", "hpp"],
    split_at_returns: &["cpp", "cc", "cxx", "C", "hpp", "hh", "hxx", "ipp", "tpp", "inl"],
    has_scopes: true,
    describes_calls: true,
    colour: Some(Colour { fill: "#f29a76", firefox: "orange" }),
    ..Language::named(NAME)
}];

impl Runtime for Cpp {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Cpp {}

impl Naming for Cpp {
    /// A library of templates is compiled into its user, and is known by the folder of its headers.
    fn membership<'a>(&self, function: &'a str, language: &str, file: Option<&'a str>) -> Option<Membership<'a>> {
        let folder = file.and_then(|file| Some(file.rsplit_once("/include/")?.1.split_once('/')?.0));
        let is_standard =
            folder.is_some_and(|folder| folder == "c++" || folder.contains("-linux-")) || function.starts_with("std::");
        if is_standard { Some(Membership::Common) } else { folder.map(Membership::Package) }
            .filter(|_| language == NAME)
    }

    fn is_system(&self, function: &str) -> bool {
        const MEANS: [&str; 9] = [
            "this_thread::",
            "thread::",
            "mutex::",
            "recursive_mutex::",
            "shared_mutex::",
            "lock_guard<",
            "unique_lock<",
            "scoped_lock<",
            "condition_variable",
        ];
        let is_means = |name: &str| MEANS.iter().any(|start| name.trim_start_matches("__1::").starts_with(start));
        function.starts_with("__gthread_") || function.strip_prefix("std::").is_some_and(is_means)
    }

    /// The dispatchers of the libraries that bind it to Python, and of `std::function`.
    fn as_callee(&self, function: &str, language: &str, _: Option<&str>) -> Option<AsCallee> {
        const DISPATCHERS: [&str; 9] = [
            "pybind11::cpp_function::",
            "pybind11::detail::",
            "nanobind::detail::",
            "boost::python::objects::",
            "boost::python::detail::",
            "boost::python::handle_exception",
            "std::function<",
            "std::_Function_handler<",
            "std::__invoke",
        ];
        (language == NAME && DISPATCHERS.iter().any(|start| function.starts_with(start))).then_some(AsCallee::Wrapper)
    }

    fn symbolizer(&self, _: &Binary) -> Option<Box<dyn Symbolizer>> {
        Some(Box::new(Self))
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/include/c++/"]
    }

    fn library_sources(&self) -> &'static [&'static str] {
        &["/libstdc++-v3/"]
    }
}

impl Building for Cpp {}

impl Symbolizer for Cpp {
    fn demangle(&self, symbol: &str) -> Option<(String, &'static str)> {
        Some((demangle(symbol)?, NAME))
    }

    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        for (place, frame) in places.iter_mut().zip(frames).filter(|(place, _)| place.language == NAME) {
            let Some(line) = frame.function.as_ref().and_then(|function| function.closure_line) else { continue };
            place.name = lambdas::name(&place.name, line).into();
            place.defined = place.defined.take().or_else(|| binary.line(frame.file, Some(line)));
        }
        // The frame that a `std::function` makes for a lambda is that lambda's own.
        if places.first().is_some_and(|place| lambdas::is_invoker(&place.name))
            && let Some(depth) = places.iter().position(|place| !place.name.starts_with("std::"))
            && frames.get(depth).and_then(|frame| frame.function.as_ref()?.closure_line).is_some()
        {
            places.drain(..depth);
            return;
        }
        // gcc may give a lambda no line of its own, but its first instruction has one.
        if let Some(function) = places.first_mut().filter(|place| place.defined.is_none() && place.language == NAME)
            && let Some(range) = binary.function_range(address)
            && let Some(first) = binary.source_frames(range.start).first()
        {
            function.defined = binary.line(first.file, first.line);
        }
    }
}
