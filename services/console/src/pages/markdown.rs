//! Renders what agents and users wrote. Raw HTML is shown as text, a link can only lead to the web
//! or to mail, and an image becomes a link, so that nothing is fetched by being looked at.

use std::collections::HashSet;

use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html,
};
use url::Url;

use super::show::{self, Html};

/// A reply can have 32 MiB, which no page should.
pub const MOST_CHARACTERS: usize = 50_000;

pub fn render(text: &str) -> Html {
    let text = show::clip(text, MOST_CHARACTERS);
    let mut options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // A role's reply begins with frontmatter. In other texts, such lines are rules.
    options.set(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS, text.starts_with("---"));
    // For each link that is open, whether it was kept.
    let mut links = Vec::new();
    let events = Parser::new_ext(&text, options).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
        Event::Start(Tag::MetadataBlock(_)) => {
            Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
        }
        Event::End(TagEnd::MetadataBlock(_)) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            let link = link_to(&dest_url).filter(|_| !links.contains(&true));
            links.push(link.is_some());
            link.map(Event::Start)
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            links.pop()?.then_some(Event::End(TagEnd::Link))
        }
        // Alignment would be an inline style, which the content security policy forbids.
        Event::Start(Tag::Table(columns)) => {
            Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()])))
        }
        event => Some(event),
    });
    let mut output = String::new();
    html::push_html(&mut output, events);
    Html(output)
}

/// A line of status without the stars around its bold words. Other stars may be part of a command.
pub fn unbolded(line: &str) -> String {
    let is_bold = |(event, _): &(Event<'_>, _)| matches!(event, Event::Start(Tag::Strong));
    let spans = Parser::new(line).into_offset_iter().filter(is_bold).map(|(_, span)| span);
    let marks: HashSet<_> =
        spans.flat_map(|it| [it.start, it.start + 1, it.end - 2, it.end - 1]).collect();
    line.char_indices()
        .filter(|(at, it)| *it != '*' || !marks.contains(at))
        .map(|(_, it)| it)
        .collect()
}

fn link_to(destination: &str) -> Option<Tag<'static>> {
    let url = Url::parse(destination).ok()?;
    matches!(url.scheme(), "http" | "https" | "mailto").then(|| Tag::Link {
        link_type: LinkType::Inline,
        dest_url: url.to_string().into(),
        // The text of a link can claim anything.
        title: url.to_string().into(),
        id: "".into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const TAGS: &str = "p a em strong del code pre blockquote ul ol li hr br h1 h2 h3 h4 h5 h6 \
                        table thead tbody tr th td";
    const PIECES: [&str; 26] = [
        "<script>",
        "</p>",
        "<img src=x onerror=y>",
        "<!--",
        "[a](",
        "![b](",
        ")",
        "]",
        "[",
        "<",
        ">",
        "javascript:x",
        "JaVa\tScript:x",
        "&#106;avascript:x",
        "data:text/html,x",
        "//a.example",
        "https://a.example/\"x",
        "\"",
        "\n",
        "\n\n",
        "```",
        "`",
        " ",
        "[r]: ",
        "|a|\n|:-:|\n",
        "*",
    ];

    #[test]
    fn ordinary_markdown_is_rendered() {
        assert_eq!(
            render("**a** [b](https://a.example) `<c>`").0,
            "<p><strong>a</strong> <a href=\"https://a.example/\" title=\"https://a.example/\">b</a> \
             <code>&lt;c&gt;</code></p>\n"
        );
    }

    #[test]
    fn html_stays_text_and_an_image_becomes_a_link() {
        assert_eq!(render("<b>a</b> [b](javascript:x)").0, "<p>&lt;b&gt;a&lt;/b&gt; b</p>\n");
        assert!(render("![c](https://a.example/c.png)").0.starts_with("<p><a href=\"https://a.ex"));
    }

    #[test]
    fn frontmatter_is_code_and_a_status_line_loses_only_the_stars_of_bold_words() {
        assert_eq!(
            render("---\na: <b>\n---\nc").0,
            "<pre><code>a: &lt;b&gt;\n</code></pre>\n<p>c</p>\n"
        );
        assert_eq!(unbolded("**ä** in __init__.py, ls **/*.rs"), "ä in __init__.py, ls **/*.rs");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_text_yields_a_tag_or_an_attribute_that_could_act(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..24)
        ) {
            let html = render(&pieces.concat()).0;
            for tag in html.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                let (name, attributes) = tag.trim_matches(['/', ' ']).split_once(' ')
                    .unwrap_or((tag.trim_matches(['/', ' ']), ""));
                prop_assert!(TAGS.split(' ').any(|known| known == name), "{html}");
                for key in attributes.split('"').step_by(2) {
                    prop_assert!(["href=", " title=", "class=", ""].contains(&key), "{html}");
                }
                prop_assert!(name != "a" || tag == "/a" || tag.starts_with("a href=\"https://"));
            }
        }
    }
}
