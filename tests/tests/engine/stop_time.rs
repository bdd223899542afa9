//! Measures `docker stop` beside tini:
//! `cargo test --release -p boundary-tests --test engine -- --ignored --nocapture stop_time`

use std::time::Duration;

use boundary_tests::{LIVENESS_LIMIT, await_that};

use crate::KEEP_ALIVE_LOOP;
use crate::container::Container;
use crate::docker::busybox_image;

const ROUNDS: usize = 31;

/// This lists each entrypoint, and the status with which it must end. All but `hold` run the
/// keep-alive loop.
const ENTRYPOINTS: [(&str, i32); 3] = [
    ("tini --", 143),
    ("boundary run --", 143),
    ("boundary hold", 0),
];

fn time_one_stop(entrypoint: &str, status: i32) -> Duration {
    let (container, last_to_start) = match entrypoint {
        "boundary hold" => (
            Container::start(busybox_image(), "", entrypoint),
            "boundary-init",
        ),
        _ => (
            Container::start_sh(busybox_image(), "", entrypoint, KEEP_ALIVE_LOOP),
            "sleep",
        ),
    };
    await_that(last_to_start, || {
        container.processes().contains(&last_to_start.into())
    });
    let time = container.time_stop(LIVENESS_LIMIT);
    assert_eq!(container.await_exit(), status);
    time
}

#[test]
#[ignore = "a measurement: it wants a release build and an idle machine"]
fn docker_stop_beside_tini() {
    let _loaded_throughout = busybox_image();
    let mut times = ENTRYPOINTS.map(|_| Vec::new());
    for round in 0..ROUNDS {
        // Taking turns to go first spreads a drifting load evenly.
        for turn in 0..ENTRYPOINTS.len() {
            let index = (round + turn) % ENTRYPOINTS.len();
            let (entrypoint, status) = ENTRYPOINTS[index];
            times[index].push(time_one_stop(entrypoint, status));
        }
    }

    let build = if cfg!(debug_assertions) {
        "debug"
    } else {
        "release"
    };
    println!("\n`docker stop`, {ROUNDS} interleaved rounds, {build} build\n");
    println!("| Entrypoint | Median | Middle half |\n|---|---|---|");
    for ((entrypoint, _), mut times) in ENTRYPOINTS.into_iter().zip(times) {
        times.sort();
        let [low, median, high] = [1, 2, 3].map(|quarter| times[ROUNDS * quarter / 4].as_millis());
        println!("| `{entrypoint}` | {median} ms | {low} to {high} ms |");
    }
}
