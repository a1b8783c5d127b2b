use serde_json::{Value, json};
use threadle_workflow::{Position, RenderError, RouteError};

use crate::{edited, parse};

fn fields() -> Value {
    json!({
        "$status": "done", "title": " Héllo big World ", "n": 7, "list": ["b", "a", "C", "a"], "nullable": null,
        "people": [{"name": "Zed", "age": 30, "admin": true}, {"name": "Al", "age": 4}],
    })
}

/// The outer error is a fault in the workflow.
pub fn try_render(template: &str, max_bytes: usize) -> Result<Result<String, RenderError>, String> {
    let text = edited("'Judge {{ title }}.'", &json!(template).to_string()).replace(
        "title: { type: string }",
        "title: {}\n        <<: { n: {}, list: {}, people: {}, nullable: {}, absent: {}, 名: {} }",
    );
    let workflow = parse(&text).map_err(|faults| faults.to_string())?;
    let at = Position::After { role: "writer", status: "done" };
    match workflow.route(at, fields().as_object().unwrap(), "one\ntwo", max_bytes) {
        Ok(route) => Ok(Ok(route.prompt)),
        Err(RouteError::Render { cause, .. }) => Ok(Err(cause)),
        Err(error) => panic!("{error}"),
    }
}

fn render(template: &str) -> String {
    try_render(template, 1 << 20).unwrap().unwrap()
}

#[test]
fn templates_mean_what_they_mean_to_the_liquid_crate() {
    let reference = liquid::ParserBuilder::with_stdlib().build().unwrap();
    let globals = liquid::to_object(&fields()).unwrap();
    for template in [
        "{ a } {{title}}|{{ n }}|{{ people[0].name }}|{{ people.last['age'] }}|{{ list[-2] }}|{{ list.size }}",
        "a \n{{- n -}}\n b {%- if n -%} c {%- endif %} d",
        "{% raw %}{{ x }}{% if %}{% endraw %}{% comment %}{{ x }}{% endcomment %}",
        "{% if n > 7 %}a{% elsif n >= 7 and list contains 'C' %}b{% else %}c{% endif %}",
        "{% unless title contains 'big' or n < 0 %}a{% else %}b{% endunless %}{% if n != 7.0 %}c{% endif %}",
        "{% if list == empty %}a{% endif %}{% if ' ' == blank %}b{% endif %}{% if 'a' <= 'b' %}c{% endif %}",
        "{% case n %}{% when 1 %}a{% when 2, 7 %}b{% else %}c{% endcase %}{% case n %}{% when 1 %}a{% else %}c{% endcase %}",
        "{% for x in list limit: 2 offset: 1 reversed %}{{ forloop.index }}{{ x }}{{ forloop.last }}{{ forloop.rindex0 }}{% endfor %}",
        "{% for i in (1..n) %}{% if i == 2 %}{% continue %}{% elsif i == 5 %}{% break %}{% endif %}{{ i }}{% endfor %}",
        "{% for i in (3..1) %}a{% else %}b{% endfor %}{% for p in people %}{% for p in list %}{{ p }}{% endfor %}{{ p.age }}{% endfor %}",
        "{% assign w = title | strip | split: ' ' %}{% capture c %}{{ w[1] }}!{% endcapture %}{{ c | upcase }}{{ w | size }}",
        "{{ title | downcase | lstrip | capitalize }}|{{ title | rstrip | append: 'a' | prepend: n }}|{{ '<&>' | escape }}",
        "{{ title | replace: 'l', 'L' | replace_first: 'o', '0' | remove: 'big' | remove_first: 'L' }}",
        "{{ 'abcdefghij' | truncate: 7 }}|{{ 'a b c' | truncatewords: 2, '!' }}|{{ 'abcdef' | slice: -3, 2 }}",
        "{{ 'a\nb' | newline_to_br }}{{ 'a\nb' | strip_newlines }}{{ '' | default: 'd' }}{{ n | default: 'd' }}",
        "{{ list | sort | join: '' }}|{{ list | sort_natural | uniq | reverse | join }}|{{ list | first }}{{ list | last }}",
        "{{ people | sort: 'age' | map: 'name' | concat: list | slice: 1, 2 | join: '+' }}",
        "{{ people | where: 'admin' | size }}{{ people | where: 'age', 4 | map: 'name' | compact | first }}",
        "{{ n | plus: 1 | minus: 10 | times: 3 | abs | modulo: 4 | at_least: 3 | at_most: 9 }}|{{ n | divided_by: 2.0 }}",
        "{{ 1.256 | round: 2 }}|{{ 1.5 | round }}|{{ 1.2 | ceil }}|{{ -1.2 | floor }}|{{ '4' | plus: 1.5 }}",
    ] {
        assert_eq!(
            render(template),
            reference.parse(template).unwrap().render(&globals).unwrap(),
            "{template}"
        );
    }
}

#[test]
fn what_is_absent_is_empty() {
    assert_eq!(
        render(
            "[{{ absent }}{{ absent.a[0] }}{{ nullable }}{{ 名 }}{{ absent | join: ',' | upcase }}]"
        ),
        "[]"
    );
    assert_eq!(
        render(
            "{% for p in people %}({{ p.admin }}){% endfor %}{% for a in absent %}a{% endfor %}"
        ),
        "(true)()"
    );
    assert_eq!(render("{% if absent == empty %}a{% endif %}{% if absent %}b{% endif %}"), "a");
}

#[test]
fn values_print_sensibly() {
    assert_eq!(render("{{ $status }}: {{ list }}; {{ n | join: ',' }}"), "done: b, a, C, a; 7");
    assert_eq!(render("{{ people[1] }} {{ _body | json }}"), r#"{"name":"Al","age":4} "one\ntwo""#);
    assert_eq!(
        render("{% for pair in people[1] %}{{ pair[0] }}={{ pair[1] }};{% endfor %}"),
        "name=Al;age=4;"
    );
    assert_eq!(
        render(r#"{{ _body | split: "\n" | last }}{% # note %}{{ title | slice: 2 }}"#),
        "twoé"
    );
}

#[test]
fn rendering_is_bounded() {
    let doubled =
        |step| format!("{{% assign s = title %}}{{% for i in (1..99) %}}{step}{{% endfor %}}");
    for template in [
        "{% for i in (1..9999999999) %}{% endfor %}".to_owned(),
        "{% for i in (-9223372036854775808..9223372036854775807) reversed %}{% for j in list %}{% endfor %}{% endfor %}".into(),
        doubled("{% assign s = s | append: s %}"),
        doubled("{% assign s = s | replace: '', s %}"),
        doubled("{% assign s = s | split: '' | join: s %}"),
    ] {
        assert_eq!(try_render(&template, 1 << 20), Ok(Err(RenderError::TooMuchWork)), "{template}");
    }
    let captured = doubled("{% capture s %}{{ s }}{{ s }}{% endcapture %}");
    assert_eq!(try_render(&captured, 100), Ok(Err(RenderError::TooLarge(100))));
    assert_eq!(try_render(&"x".repeat(101), 100), Ok(Err(RenderError::TooLarge(100))));
    assert_eq!(try_render("{{ n | divided_by: 0 }}", 100), Ok(Err(RenderError::Arithmetic)));
    assert_eq!(render("{% for i in (1..9999999999) limit: 2 %}{{ i }}{% endfor %}"), "12");
}

#[test]
fn syntax_faults_say_what_is_wrong() {
    for (template, message) in [
        ("{% include 'a.md' %}", "cannot read files"),
        ("{{ title | shout }}", "unknown filter `shout`"),
        ("{{ title | append }}", "takes 1 argument"),
        ("{{{ title }}}", "expected a value, found `{ title`"),
        ("{{ title n }}", "expected the end of the tag, found `n`"),
        ("{% if n %}{% endfor %}", "misplaced tag `endfor`"),
        (&"{% if n %}".repeat(10_000), "nested more than 32"),
        (&format!("{{{{ {} }}}}", "n[".repeat(10_000)), "nested more than 16"),
    ] {
        let fault = try_render(template, 100).unwrap_err();
        assert!(fault.contains(message), "{fault}");
    }
}
