//! Tests the rules. No test here sends anything anywhere.

mod addresses;
mod decisions;
mod properties;
mod syntax;

use super::Rules;

fn rules(allowed: &[&str], denied: &[&str]) -> Rules {
    let mut rules = Rules::default();
    for rule in allowed {
        rules.allow(&rule.parse().unwrap());
    }
    for rule in denied {
        rules.deny(&rule.parse().unwrap());
    }
    rules
}
