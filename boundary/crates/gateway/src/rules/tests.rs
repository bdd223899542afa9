//! Tests the rules. No test here sends anything anywhere.
