"""The code that runs inside a document worker.

A document is first *surveyed*, which lists its pictures and decodes none. Then a sample is extracted.

    main      caps its memory, enters the sandbox, and answers one step at a time
    reading   surveys whatever a document holds, by its bytes, and extracts the sample
    survey    what has been found so far, and what is left of the budget
    sampling  which of the pictures are scored, and in what order
    archives  the members of a ZIP file; `packages` tells an app or a game by them
    pdfs      the pictures on a PDF's pages, with PDFium; `boxes` joins those that were cut into strips
"""
