//! Times contenders in turn, and prints their statistics.

use std::time::Duration;

/// A name, and a function that runs once and returns the time that it measured.
pub type Contender<'a> = (&'a str, Box<dyn FnMut() -> Duration + 'a>);

/// Each contender's times, in rising order.
pub struct Results(Vec<(String, Vec<Duration>)>);

/// Runs every contender once in each round, and prints a table of the times. The order is shuffled
/// in each round, because a run pays for the kernel's clean-up of the one before.
pub fn interleave(rounds: usize, mut contenders: Vec<Contender<'_>>) -> Results {
    let mut results: Vec<_> = contenders
        .iter()
        .map(|(name, _)| (name.to_string(), Vec::new()))
        .collect();
    let mut order: Vec<_> = (0..contenders.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let warm_up = rounds / 20;
    for round in 0..warm_up + rounds {
        random.shuffle(&mut order);
        for &index in &order {
            let (_, measure) = &mut contenders[index];
            let time = measure();
            if round >= warm_up {
                let (_, times) = &mut results[index];
                times.push(time);
            }
        }
    }
    println!(
        "{:<44} {:>11} {:>11}   ({rounds} rounds)",
        "",
        "median",
        if rounds < 100 { "slowest" } else { "p99" }
    );
    for (name, times) in &mut results {
        times.sort();
        println!(
            "{name:<44} {:>8.3} ms {:>8.3} ms",
            millis(times, 0.5),
            millis(times, 0.99)
        );
    }
    Results(results)
}

/// Returns a quantile of the times, in milliseconds.
fn millis(sorted: &[Duration], quantile: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * quantile).round() as usize].as_secs_f64() * 1e3
}

impl Results {
    /// Returns a contender's median time, in milliseconds.
    pub fn median(&self, name: &str) -> f64 {
        let found = self.0.iter().find(|(contender, _)| contender == name);
        let (_, times) = found.expect("it took part");
        millis(times, 0.5)
    }

    /// Prints the ratio of two contenders' medians.
    pub fn print_ratio(&self, ours: &str, theirs: &str) {
        println!(
            "=> {ours} / {theirs}: {:.3}x",
            self.median(ours) / self.median(theirs)
        );
    }
}
