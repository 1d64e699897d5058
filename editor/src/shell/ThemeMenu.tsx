import { Moon, Sun, SunMoon } from "lucide-react";
import { IconButton } from "../ui/Button";
import { Menu, MenuChoices } from "./Menu";
import { setTheme, usePreferences } from "./preferences";

const ICONS = { light: Sun, dark: Moon, system: SunMoon };
const THEMES = [
  { id: "light", content: "Light" },
  { id: "dark", content: "Dark" },
  { id: "system", content: "As the system" },
] as const;

export function ThemeMenu() {
  const theme = usePreferences((preferences) => preferences.theme);
  return (
    <Menu align="end" button={<IconButton icon={ICONS[theme]} label="Theme" />}>
      <MenuChoices choices={THEMES} current={theme} onChoose={setTheme} />
    </Menu>
  );
}
