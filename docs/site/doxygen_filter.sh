#!/bin/sh
# Prints a header as Doxygen should read it, line for line.

header=${1#"$PWD"/}
header=${header#"$(pwd -P)"/}

# shellcheck disable=SC2016
sed -E '
  # Every name is in `aleator`, which the pages say once.
  s/^(namespace aleator \{|\}  \/\/ namespace aleator)$//

  # What is said to the linter is no documentation.
  /^\/\/ NOLINT/d

  # The base class documents the overloads that a family only brings into view.
  s/^  using Distribution::log_prob;$//

  # A class that derives from an internal one shows the public base of that.
  s/public internal::SeeThrough/public c10::TensorImpl/
  s/public internal::Relaxation/public Estimator/
  s/public internal::\w*Transform/public Transform/
  s/public internal::\w+/public Distribution/

  # Private sections are dropped, and a member that takes or returns an internal type is hidden.
  /^ private:/,/^(\};| public:| protected:)/ s/^  .*//
  s|^  ([^ /][^;{}()]*(\([^)]*)?internal::)|  /** \\private */ \1|

  # Whole-line comments become doc comments, with examples indented far enough to be code. The
  # space that this leaves at the end of the line marks a comment for the second pass.
  s|^( *)//   |\1//     |
  s|^( *)//(.*)|\1///\2 |

  # A number that ends a sentence and starts a line does not start a list.
  s|^( */// [0-9]+)\. |\1\\. |

  # The comment above this line describes the file.
  s|^#pragma once|/// \\brief <tt>\\#include \\<aleator/'"$header"'\\></tt> \\file|
' "$1" | sed -E -z '
  # Overrides, destructors, copies and moves are hidden unless they have a comment.
  s#([^ \n]\n+  +)(\w([^;{}/]|/\*\w+\*/)*\)[a-z ]*\s+(override|final)\b)#\1/** \\private */ \2#g
  s#([^ \n]\n+ +)((virtual )?~|\w+& operator=|(\w+)\((const )?\4&)#\1/** \\private */ \2#g
  s# \n#\n#g

  # Sphinx cannot parse a designated initializer in a default argument.
  s#(options = \{\s*)\.#\1#g
'
