//! Generates a small C project in a tree, and times its build and tests.

use std::fs;
use std::time::Duration;

use super::tree::Tree;

/// With these sizes, the build and the tests take a few seconds.
const MODULES: u32 = 24;
const FUNCTIONS_PER_MODULE: u32 = 10;

/// `mkdir` fails if an earlier build shows, so every build that passes was a clean one.
pub const BUILD_SCRIPT: &str = "cd project; mkdir out; make --silent check";

const MAKEFILE: &str = "\
TESTS := $(patsubst %.c,out/%,$(wildcard test*.c))
check: $(TESTS)
\tfor test in $(TESTS); do $$test $$test.data || exit; done
out/test%: test%.c out/module%.o
\tcc -O2 -o $@ $^
out/%.o: %.c
\tcc -O2 -c -o $@ $<
.SECONDARY:
";

/// A test passes its module's result through a file, because real tests use files too.
const TEST: &str = r#"#include <assert.h>
#include <stdio.h>
unsigned mix(unsigned);
int main(int argc, char **argv) {
    unsigned saved;
    FILE *file = fopen(argv[1], "w+");
    assert(file);
    fprintf(file, "%u", mix(1));
    rewind(file);
    assert(fscanf(file, "%u", &saved) == 1 && saved == mix(1));
    puts("passed");
}
"#;

pub fn generate(tree: &Tree<'_>) {
    let folder = tree.path.join("project");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Makefile"), MAKEFILE).unwrap();
    for number in 0..MODULES {
        fs::write(folder.join(format!("module{number}.c")), module(number)).unwrap();
        fs::write(folder.join(format!("test{number}.c")), TEST).unwrap();
    }
}

fn module(number: u32) -> String {
    let mut source = String::from("#include <stdio.h>\n#include <stdlib.h>\n");
    let mut calls = String::new();
    for step in 0..FUNCTIONS_PER_MODULE {
        source += &format!(
            "unsigned step{step}(unsigned x) {{
    for (unsigned i = 0; i < (x & 15) + {step}; i++) {{
        x = x * 33 + i + {number};
        if (x & 4) x ^= x >> ({step} + 1);
    }}
    return x;
}}\n"
        );
        calls += &format!("    x = step{step}(x);\n");
    }
    source + &format!("unsigned mix(unsigned x) {{\n{calls}    return x;\n}}\n")
}

/// Times a clean build and the tests, under the wrapper.
pub fn time_build(tree: &Tree<'_>, wrapper: &str) -> Duration {
    let build = tree.run_script(wrapper, BUILD_SCRIPT);
    assert_passed(&build.output);
    tree.run(&format!("{wrapper} rm -r project/out"));
    build.time
}

/// Checks the output of [`BUILD_SCRIPT`].
pub fn assert_passed(output: &str) {
    assert_eq!(output, "passed\n".repeat(MODULES as usize));
}
