//! Checks that what release 0.1.0 offered still works. `docs/reference/compatibility.md` has the
//! promise.
//!
//! Every expectation is stored in `tests/compatibility/0.1.0`, and comes from the released program.

/// The text of a stored file. It is compiled in, because the suite may run far from the source.
macro_rules! stored {
    ($name:expr) => {
        include_str!(concat!("../../compatibility/0.1.0/", $name))
    };
}

/// The name and the text of each of these stored samples.
macro_rules! samples {
    ($($name:literal,)*) => {
        [$(($name, stored!(concat!("samples/", $name)))),*]
    };
}

mod command_lines;
mod json_output;
mod mixed_versions;
mod stored_files;
mod stored_image;
mod stored_workspace;
mod superset;
