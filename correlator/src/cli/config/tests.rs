use super::*;

const EXAMPLE: &str = include_str!("../../../../packaging/correlator.toml");

#[test]
fn the_example_loads_as_it_is_and_with_every_line_in_use() {
    assert!(Config::parse(EXAMPLE).unwrap().targets.unwrap().cgroups.is_empty());
    let lines =
        EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(|it| !it.starts_with(' ')).unwrap_or(line));
    let config = Config::parse(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    let options = config.rules();
    assert!(options.strict && config.output.calls && config.limits.ring_size.is_some());
    assert_eq!(
        (options.policy.levels.len(), options.policy.suppressions.len(), options.memory_tools.len()),
        (2, 1, 3)
    );
}

#[test]
fn every_example_in_the_documentation_loads() {
    let blocks: Vec<_> =
        include_str!("../../../../docs/configuration.md").split("```toml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        assert_eq!(Config::parse(block.split("```").next().unwrap()).err(), None);
    }
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_make_no_difference() {
    assert!(Config::parse("\u{feff}strict = true\r\n[output]\r\nmetrics_listen = 9464\r\n").unwrap().strict);
}

#[test]
fn an_error_names_its_line_and_the_remedy() {
    for (text, expected) in [
        ("\nstrikt = true", "line 2: unknown field `strikt`, expected one of `strict`"),
        ("\n\n[outputs]", "line 3: unknown field `outputs`"),
        ("[output]\nstrict = true", "line 2: unknown field `strict`"),
        ("\nstrict = 'yes'", "line 2: invalid type: string \"yes\", expected a boolean"),
        ("\nfail_on = 'withdrawn'", "line 2: expected one of \"notice\", \"suspected\", \"confirmed\""),
        ("[targets]\npids = [\n7,\n0]", "line 4: 0 is no process id"),
        ("[output]\njson = ''", "line 2: the value is empty"),
        ("[output]\ngate = 99999", "line 2: give a port"),
        ("[output]\notlp_endpoint = 'localhost:4318'", "line 2: give a URL"),
        ("[limits]\nring_size = 64", "line 2: give a size from 64KiB to 1GiB"),
        ("[limits]\nreport_size = '1TB'", "line 2: give a size from 64KiB to 256MiB"),
        (
            "[rules]\n\nghost-call = 'off'",
            "line 3: no rule is named `ghost-call`; did you mean `ghost_call`?",
        ),
        (
            "[rules]\nghost_call = false",
            "line 2: expected one of \"confirmed\", \"suspected\", \"notice\", \"off\"",
        ),
        ("[[suppress]]\ntool = 'a'\n[[suppress]]\n", "line 3: this would suppress everything"),
        ("[[suppress]]\ntool = 'a'\n[[suppress]]\nrule = 'all'", "line 4: no rule is named `all`"),
        ("[[suppress]]\ntools = 'a'", "line 2: unknown field `tools`"),
        ("[memory]\nwrite = [\n'a',\n'b ']", "line 4: the value is empty, or has a space"),
        ("strict = true\nstrict = false", "line 2: duplicate key"),
        ("\n[output\n", "line 2: "),
    ] {
        let error = Config::parse(text).err().unwrap_or_default();
        assert!(error.starts_with(expected), "{text:?} gave {error:?}");
    }
}

#[test]
fn an_error_does_not_repeat_a_password() {
    for value in ["'htp://user:hunter2@host'", "http://user:hunter2@host", "['http://user:hunter2@host']"] {
        let error = Config::parse(&format!("output.otlp_endpoint = {value}")).err().unwrap();
        assert!(!error.contains("hunter2"), "{error}");
    }
}
