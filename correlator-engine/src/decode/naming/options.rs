//! Finds a command's operand among its options. An option's value may be a secret, and must never pass for it.

/// The options of one program, as words with spaces between them. A final `*` stands for any ending.
pub struct Options {
    pub switches: &'static str,
    /// Each takes the next argument as its value.
    pub valued: &'static str,
    /// Each says by itself what to run, so that no operand does.
    pub entries: &'static str,
}

impl Options {
    /// The arguments from the first operand on. An unknown option may or may not have a value, so it ends the search.
    pub fn skip<'a>(&self, mut arguments: &'a [&'a str]) -> Option<&'a [&'a str]> {
        loop {
            arguments = match *arguments.first()? {
                "--" => return arguments.get(1..),
                operand if !operand.starts_with('-') => return Some(arguments),
                option if lists(self.entries, option) => return None,
                option if lists(self.valued, option) => arguments.get(2..)?,
                option if lists(self.switches, option) || has_own_value(option) => &arguments[1..],
                _ => return None,
            };
        }
    }

    /// The only operand of a program that has too many options to list. Whatever follows an unknown one is passed over.
    pub fn sole_operand<'a>(&self, arguments: &[&'a str]) -> Option<&'a str> {
        let mut may_be_value = false;
        for &argument in arguments.iter().take_while(|&&argument| argument != "--") {
            // A lone dash is a value: it stands for the standard output.
            let is_option = argument.starts_with('-') && argument != "-";
            if !is_option && !may_be_value && argument != "-" {
                return Some(argument);
            }
            may_be_value = is_option && !lists(self.switches, argument) && !has_own_value(argument);
        }
        None
    }
}

fn has_own_value(option: &str) -> bool {
    match option.as_bytes() {
        [b'-', b'-', ..] => option.contains('='),
        // Letters could be several options in one, but no option is a digit.
        [b'-', _, digits @ ..] => !digits.is_empty() && digits.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

pub fn lists(words: &str, word: &str) -> bool {
    words
        .split(' ')
        .any(|listed| listed.strip_suffix('*').map_or(listed == word, |start| word.starts_with(start)))
}
