//! Black-box tests of `--sandbox`. All but `developer_tools` need only the fixture and busybox.
//!
//! A refusal counts only if the same attempt succeeds without the sandbox.

mod default_mounts;
mod developer_tools;
mod fake_host;
mod git_protection;
mod git_settings;
mod hidden_programs;
mod hide_matching;
mod kernel_probes;
mod modes;
mod name_services;
mod network;
mod output_protection;
mod overlays;
mod path_flags;
mod policy_file;
mod privileges;
mod proc_files;
mod real_git;
mod real_git_layouts;
mod real_git_outside;
mod real_git_planting;
mod stop_and_exec;
mod temporary_home;
mod terminal_names;
mod variables;
