"""PDFs and ZIP archives, which pass byte for byte or are refused whole. docs/documents.md has the rules.

    filter     holds a document until it is scanned, or proves that its bytes are those of a known one
      |-- verdicts  asks the policy, records its answer, and raises `DocumentRefusal`
      |     '-- purposes  tells something to read from software
      '-- waiting   keeps a browser from timing out meanwhile

`filtering.known_documents` is what they remember between requests.
"""
