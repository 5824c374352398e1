#!/bin/sh
# Prints a header as Doxygen should read it, line for line.

header=${1#"$(pwd -P)"/}

sed -E '
  # Every name is in `aleator`, which the pages say once.
  s/^(namespace aleator \{|\}  \/\/ namespace aleator)$//

  # A class that derives from an internal one shows the public base of that.
  s/public internal::SeeThrough/public c10::TensorImpl/
  s/public internal::Relaxation/public Estimator/
  s/public internal::\w*Transform/public Transform/
  s/public internal::\w+/public Distribution/

  # A member is hidden if it takes or returns an internal type, or its comment starts "Internal:".
  s|^  ([^ /][^;{}()]*(\([^)]*)?internal::)|  /** \\private */ \1|
  s|// Internal:|// \\private|

  # Whole-line comments become doc comments, with examples indented far enough to be code. The
  # space that this leaves at the end of the line tells the second pass that it is a comment.
  s|^( *)//   |\1//     |
  s|^( *)//(.*)|\1///\2 |

  # The comment above this line describes the file.
  s|^#pragma once|/// \\brief <tt>\\#include \\<aleator/'"$header"'\\></tt> \\file|
' "$1" | sed -E -z '
  # Overrides, destructors, copies and moves are hidden unless they have a comment.
  s#([^ \n]\n+ +)([^ /][^;{}/]*\)[a-z ]*\s+(override|final)\b)#\1/** \\private */ \2#g
  s#([^ \n]\n+ +)((virtual )?~|\w+& operator=|(\w+)\((const )?\4&)#\1/** \\private */ \2#g
'
