#let doc = json(bytes(sys.inputs.document))
#let (navy, grey) = (rgb("#0b4f7c"), rgb("#50575e"))
#let (year, month, day) = doc.date

#set document(title: doc.title, date: datetime(year: year, month: month, day: day))
#set text(font: "DejaVu Sans", size: doc.points * 1pt, lang: "en")
#set par(leading: 0.62em, spacing: 1.05em)
#set list(spacing: 0.85em)
#set page(paper: "a4", margin: (x: 18mm, y: 18mm), footer: context text(7.5pt, grey)[
  #doc.title #h(1fr) Page #counter(page).display("1 of 1", both: true)
])
#show heading.where(level: 1): it => block(
  above: 1.5em, below: 0.8em, sticky: true, width: 100%, inset: (bottom: 5pt),
  stroke: (bottom: 1pt + navy), text(12pt, navy, it.body),
)
#show heading.where(level: 2): set text(10.5pt)
#show heading.where(level: 2): set block(above: 1.8em, below: 0.9em)
#show heading.where(level: 3): set text(9pt, navy)
#show heading.where(level: 3): set block(above: 1.2em, below: 0.6em)

#let caption(words) = block(above: 1.2em, below: 0.6em, sticky: true, strong(words))

#let cell(words) = {
  let lines = words.split("\n")
  lines.first()
  for detail in lines.slice(1) { linebreak(); text(6.8pt, grey, detail) }
}

#let data-table(it) = {
  let count = it.header.len()
  let width(at) = {
    let lines = it.rows.map(row => row.at(at).split("\n")).flatten() + it.header.at(at).split()
    calc.clamp(calc.max(..lines.map(line => line.clusters().len())) + 4, 11, 48) * 1fr
  }
  set text(7.8pt)
  set par(leading: 0.45em)
  set table.cell(breakable: false)
  // A long name may break anywhere, or it would print over its neighbour.
  show regex("[^\\s\\u{200b}]{14,}"): word => word.text.clusters().chunks(6).map(part => part.join()).join("\u{200b}")
  table(
    columns: range(count).map(width),
    align: (at, _) => if at < it.text_columns { left } else { right },
    stroke: (_, _) => (bottom: 0.4pt + rgb("#cfd4d9")),
    fill: (_, row) => if row == 0 { rgb("#f1f4f7") },
    inset: (x: 6pt, y: 4pt),
    table.header(..it.header.map(strong)),
    ..it.rows.flatten().map(cell),
  )
}

#let chart(it, columns) = block(breakable: false, above: 1.2em, {
  caption(it.title)
  let panels = it.panels.map(svg => image(bytes(svg), format: "svg", width: 100%, alt: it.title))
  grid(columns: (1fr,) * columns, column-gutter: 4mm, ..panels)
  block(above: 0.4em, text(7pt, grey, it.reading))
})

#let more(anchor) = if anchor in doc.anchors {
  context link(label(anchor), text(navy)[ (page~#locate(label(anchor)).page())])
}

#let sign-off = block(breakable: false, above: 1em, grid(
  columns: (auto, 1fr, 1fr, 0.6fr), column-gutter: 12pt, align: bottom, inset: (top: 17pt),
  ..([Prepared by], [Reviewed by]).map(role => (role, ..([Name], [Signature], [Date]).map(
    label => block(width: 100%, inset: (top: 3pt), stroke: (top: 0.5pt), text(7pt, grey, label)),
  ))).flatten(),
))

#let render(blocks) = for (at, it) in blocks.enumerate() {
  let next = blocks.at(at + 1, default: (kind: none))
  if it.kind == "heading" {
    if it.starts_page { pagebreak(weak: true) }
    [#heading(level: it.level - 1, it.text)#if it.anchor != "" { label(it.anchor) }]
    if it.lists_parts {
      context outline(title: none, indent: 0pt, target: heading.where(level: it.level).after(here()))
    }
  } else if it.kind == "bullets" and it.links != () {
    enum(spacing: 0.85em, ..it.lines.zip(it.links).map(((line, anchor)) => [#line#more(anchor)]))
  } else if it.kind == "bullets" {
    list(..it.lines)
  } else if it.kind == "chart" {
    chart(it, if it.panels.len() == 3 { 3 } else { 2 })
  } else if it.kind == "facts" {
    grid(columns: it.pairs.map(_ => 1fr), column-gutter: 8pt, ..it.pairs.map(((label, value)) => [#text(7pt, grey, label) \ #text(8pt, value)]))
  } else if it.kind == "figures" {
    grid(
      columns: it.pairs.map(_ => 1fr), column-gutter: 5pt, inset: 7pt, fill: rgb("#f1f4f7"),
      ..it.pairs.map(((label, value)) => [#text(19pt, navy, weight: "bold", value) \ #text(7.5pt, label)]),
    )
  } else if it.kind == "beside" {
    let lines = list(..it.lines)
    let charts = it.charts.map(each => chart(each, 1))
    if charts.len() == 1 { charts.insert(0, lines) } else { lines }
    block(breakable: false, grid(columns: (1fr, 1fr), column-gutter: 8mm, ..charts))
  } else if it.kind == "sign-off" {
    sign-off
  } else if it.kind == "table" {
    block(breakable: it.rows.len() > 8, above: 1.2em, { if it.caption != "" { caption(it.caption) }; data-table(it) })
  } else if it.tone == "warning" {
    block(fill: rgb("#fff6e5"), stroke: (left: 2pt + rgb("#b35900")), inset: 7pt, width: 100%, it.text)
  } else if it.tone == "note" {
    par(text(8pt, grey, it.text))
  } else {
    block(sticky: next.kind in ("chart", "beside", "table"), [#it.text#more(it.link)])
  }
}

// What is signed goes on one page, in smaller type if need be.
#let signed = doc.blocks.map(it => it.kind).position(kind => kind == "sign-off")
#let is-signed = signed != none
#let signed = if is-signed { signed + 1 } else { 0 }
#let opening = {
  block(below: 0.9em, text(16pt, weight: "bold", doc.title))
  text(8pt, grey, doc.subtitle)
  render(doc.blocks.slice(0, signed))
}
#context {
  let (width, height) = (page.width - 36mm, page.height - 36mm)
  let at(share) = block(width: width / share, opening)
  let fitting = (100%, 95%, 90%, 85%).find(share => measure(at(share / 100%)).height * share <= height)
  if fitting == none or not is-signed { opening } else {
    place(scale(fitting, origin: top + left, at(fitting / 100%)))
    pagebreak()
  }
}
#render(doc.blocks.slice(signed))
