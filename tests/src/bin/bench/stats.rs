//! Taking turns, and printing what came of it.

use std::time::Duration;

pub type Contender<'a> = (&'a str, Box<dyn FnMut() -> Duration + 'a>);

/// Each contender's times, in rising order.
pub struct Results(Vec<(String, Vec<Duration>)>);

/// The order is shuffled in each round, because a run pays for the kernel's clean-up of the one before.
pub fn interleave(rounds: usize, mut contenders: Vec<Contender<'_>>) -> Results {
    let mut results: Vec<_> = contenders
        .iter()
        .map(|(name, _)| (name.to_string(), Vec::new()))
        .collect();
    let (mut order, mut random): (Vec<_>, _) =
        ((0..contenders.len()).collect(), fastrand::Rng::with_seed(1));
    let warm_up = rounds / 20;
    for round in 0..warm_up + rounds {
        random.shuffle(&mut order);
        for &index in &order {
            let time = contenders[index].1();
            results[index].1.extend((round >= warm_up).then_some(time));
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

fn millis(sorted: &[Duration], quantile: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * quantile).round() as usize].as_secs_f64() * 1e3
}

impl Results {
    pub fn median(&self, name: &str) -> f64 {
        millis(
            &self
                .0
                .iter()
                .find(|(contender, _)| contender == name)
                .expect("it took part")
                .1,
            0.5,
        )
    }

    pub fn ratio(&self, ours: &str, theirs: &str) {
        println!(
            "=> {ours} / {theirs}: {:.3}x",
            self.median(ours) / self.median(theirs)
        );
    }
}
