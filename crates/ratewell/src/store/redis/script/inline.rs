//! Moves each definition of a Lua script to the places that use it.
//!
//! Redis runs a script from the top on every call. Lua then allocates each function that is defined
//! there, and a cell for each local that a function refers to. For a small call, that was more work
//! than the decision. After the move, a call pays only for the functions that it reaches.
//!
//! A definition is a `local` that starts a line: constants in capitals, or a function that does not
//! call itself. The move cannot capture a name, since luacheck allows no local to shadow another.

use std::collections::HashMap;

/// Each name, with the code that stands in its place.
type Definitions = HashMap<String, String>;

pub(crate) fn inlined(script: &str) -> String {
    let mut definitions = Definitions::new();
    let mut output = String::new();
    let mut lines = script.lines();
    while let Some(line) = lines.next() {
        let line = expanded(line, &definitions);
        if let Some((name, parameters)) = function_in(&line)
            // One that is replaced later has to stay a variable.
            && !script.contains(&format!("\n{name} = "))
        {
            let body = lines.by_ref().take_while(|line| *line != "end");
            let body: String = body.map(|line| expanded(line, &definitions)).collect();
            // Bare brackets at the start of a line would continue the line before.
            let function = format!("assert(function({parameters}{body}end)");
            definitions.insert(name.into(), function);
        } else if let Some(constants) = constants_in(&line) {
            definitions.extend(constants);
        } else {
            output += &line;
        }
    }
    output
}

fn function_in(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("local function ")?.split_once('(')
}

fn constants_in(line: &str) -> Option<Vec<(String, String)>> {
    let (names, values) = line.strip_prefix("local ")?.trim_end().split_once(" = ")?;
    // A table can be changed, so there must be only one of it.
    if names.contains(char::is_lowercase) || values.contains('{') {
        return None;
    }
    let (names, values) = (names.split(", "), values.split(", "));
    let is_one_each = names.clone().count() == values.clone().count();
    let pairs = names.zip(values);
    is_one_each.then(|| {
        pairs
            .map(|(name, value)| (name.into(), format!("({value})")))
            .collect()
    })
}

/// The line with its names replaced, and with no comment. It is empty if that leaves no code.
fn expanded(line: &str, definitions: &Definitions) -> String {
    let (mut code, mut rest) = (String::new(), line);
    while !rest.is_empty() && !rest.starts_with("--") {
        let (token, after) = rest.split_at(token_length(rest));
        let is_field = code.ends_with(['.', ':']) || after.starts_with(" = ");
        match definitions.get(token) {
            Some(definition) if !is_field => code += definition,
            _ => code += token,
        }
        rest = after;
    }
    match code.trim_end() {
        "" => String::new(),
        code => format!("{code}\n"),
    }
}

/// The length of the word, the string or the one other character that the code starts with.
fn token_length(code: &str) -> usize {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let mut characters = code.char_indices();
    match characters.next() {
        Some((_, quote @ ('"' | '\''))) => {
            while let Some((at, character)) = characters.next() {
                if character == quote {
                    return at + 1;
                } else if character == '\\' {
                    characters.next();
                }
            }
            code.len()
        }
        Some((_, first)) if !is_in_word(first) => first.len_utf8(),
        _ => code.find(|it| !is_in_word(it)).unwrap_or(code.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::inlined;

    #[test]
    fn definitions_move_to_their_uses() {
        let script = "\
local ONE, TWO = 1, 1 + 1 -- Constants.
local function unused()
end
local function double(x)
\treturn TWO * x
end
return double(ONE)
";
        let expected = "return assert(function(x)\n\treturn (1 + 1) * x\nend)((1))\n";
        assert_eq!(inlined(script), expected);
    }

    #[test]
    fn strings_fields_tables_and_replaced_functions_stay() {
        let rest = r#"local TABLE, lower = {}, 1
local PAIR = "a, b"
local function write()
end
write = nil
return "ONE \" ONE -- ", 'ONE', TABLE.ONE, { ONE = ONE_MORE }, write
"#;
        assert_eq!(inlined(&format!("local ONE = 1\n{rest}")), rest);
    }
}
