#let doc = json(bytes(sys.inputs.document))
#let (navy, grey) = (rgb("#0b4f7c"), rgb("#50575e"))
#let (year, month, day) = doc.date

#set document(title: doc.title, date: datetime(year: year, month: month, day: day))
#set text(font: "DejaVu Sans", size: 8.8pt, lang: "en")
#set par(leading: 0.62em, spacing: 1.05em)
#set list(spacing: 0.85em)
#set page(paper: "a4", margin: (x: 20mm, y: 21mm), footer: context text(7.5pt, grey)[
  #doc.title #h(1fr) Page #counter(page).display("1 of 1", both: true)
])
#show heading.where(level: 1): it => block(
  above: 2em, below: 1em, sticky: true, width: 100%, inset: (bottom: 5pt),
  stroke: (bottom: 1pt + navy), text(13pt, navy, it.body),
)
#show heading.where(level: 2): set text(10.5pt)
#show heading.where(level: 2): set block(above: 1.8em, below: 0.9em)
#show heading.where(level: 3): set text(9pt)

#let caption(words) = block(above: 1.5em, below: 0.6em, sticky: true, strong(words))

#let cell(words) = {
  let lines = words.split("\n")
  lines.first()
  for detail in lines.slice(1) { linebreak(); text(6.8pt, grey, detail) }
}

#let data-table(it) = {
  let count = it.header.len()
  set text(7.8pt)
  set par(leading: 0.45em)
  set table.cell(breakable: false)
  table(
    columns: range(count).map(at => if at == it.text_columns - 1 { 1fr } else if at < it.text_columns { 30% } else { auto }),
    align: (at, _) => if at < it.text_columns { left } else { right },
    stroke: (_, _) => (bottom: 0.4pt + rgb("#cfd4d9")),
    fill: (_, row) => if row == 0 { rgb("#f1f4f7") },
    inset: (x: 6pt, y: 4pt),
    table.header(..it.header.map(strong)),
    ..it.rows.flatten().map(cell),
  )
}

#text(19pt, weight: "bold", doc.title)
#v(-0.8em)
#text(grey, doc.subtitle)

#for (at, it) in doc.blocks.enumerate() {
  let next = doc.blocks.at(at + 1, default: (kind: none))
  if it.kind == "heading" {
    heading(level: it.level - 1, it.text)
  } else if it.kind == "bullets" {
    list(..it.lines)
  } else if it.kind == "chart" {
    block(breakable: false, above: 1.5em, {
      caption(it.title)
      image(bytes(it.svg), format: "svg", width: 95%, alt: it.title)
      block(above: 0.4em, text(7.8pt, grey)[*How to read it.* #it.reading])
    })
  } else if it.kind == "table" {
    block(breakable: it.rows.len() > 8, above: 1.5em, { caption(it.caption); data-table(it) })
  } else if it.tone == "warning" {
    block(fill: rgb("#fff6e5"), stroke: (left: 2pt + rgb("#b35900")), inset: 7pt, width: 100%, it.text)
  } else if it.tone == "note" {
    par(text(8pt, grey, it.text))
  } else {
    block(sticky: next.kind == "chart", it.text)
  }
}

#block(breakable: false, above: 2em)[
  = Sign-off
  #grid(
    columns: (auto, 1fr, 1fr, 0.6fr), column-gutter: 12pt, row-gutter: 30pt, align: bottom,
    ..([Prepared by], [Reviewed by]).map(role => (role, ..([Name], [Signature], [Date]).map(
      label => block(width: 100%, inset: (top: 3pt), stroke: (top: 0.5pt), text(7pt, grey, label)),
    ))).flatten(),
    inset: (top: 18pt),
  )
]
